"""The tables that tie descriptors to models: incremental value (18) and concordance (20)."""

from collections.abc import Sequence

import numpy as np

from agira_jax.analysis.classical import partial_spearman
from agira_jax.analysis.cohort import Behaviour, Cohort, Outcome, Rows
from agira_jax.analysis.concordance import concordance, sample_pairs
from agira_jax.analysis.increment import incremental_value
from agira_jax.analysis.parallel import parallel_map
from agira_jax.analysis.settings import AnalysisSettings
from agira_jax.core.console import say
from agira_jax.core.statistics import Bootstrap, interval

# The combined model has 17 coefficients, and an inner fit sees three fifths of the patients.
_FEWEST_FOR_NESTING = 40
_STRUCTURAL = ("box_dimension", "d-1", "d0", "d1", "d2", "width")  # Eq. 40


def increments(
    cohort: Cohort, behaviours: Sequence[Behaviour], settings: AnalysisSettings
) -> tuple[Rows, Rows]:
    """For each control and task: the nested analyses, and the width's partial correlation."""
    nested: Rows = []
    partial: Rows = []
    for control in behaviours[1:]:
        for task, outcome in behaviours[0].outcomes.items():
            found = _against(cohort, control.name, task, outcome, control.outcomes[task], settings)
            nested += found[0]
            partial += found[1]
    return nested, partial


def _against(
    cohort: Cohort, control: str, task: str, ours: Outcome, theirs: Outcome, how: AnalysisSettings
) -> tuple[Rows, Rows]:
    # The uncertainty is the control's: the model's own would give the outcome away.
    sets = [cohort.conventional.to_numpy(float), theirs.uncertainty]
    sets.append(cohort.finite_scale.to_numpy(float))
    usable = np.isfinite(np.column_stack([*sets, ours.margin, cohort.widths])).all(1)
    part = f"incremental_value: {task} against {control}"
    if not cohort.enough(part, usable, "with a support and an answer", _FEWEST_FOR_NESTING):
        return [], []
    gain, change = ours.success > theirs.success, ours.margin - theirs.margin
    if np.ptp(change[usable]) < 1e-6:
        cohort.left_out[part] = "the two models give the same scores"
        return [], []
    outcomes = {"gain": gain, "margin_change": change}
    for side, what in ((gain, "on whom the model gains"), (~gain, "on whom it does not gain")):
        if not cohort.enough(f"{part}, gain", usable & side, what):
            outcomes.pop("gain", None)
    texture, uncertainty, finite_scale = (features[usable] for features in sets)
    patients, nested = cohort.patients[usable], []
    for name, values in outcomes.items():
        say(f"Nested analysis of {name} in {task}, against {control}.")
        found = incremental_value(
            values[usable],
            texture,
            uncertainty,
            finite_scale,
            patients,
            resamples=how.resamples,
            permutations=how.permutations,
            seed=how.seed,
        )
        score = {"score": "auroc", "gains": int(gain[usable].sum())} if name == "gain" else {}
        about = {"control": control, "task": task, "outcome": name, "cases": len(patients)}
        nested.append({**about, "score": "r2", **score, **vars(found)})
    widths, change = cohort.widths[usable], change[usable]
    covariates = np.hstack([texture, uncertainty])
    draws = Bootstrap(patients, how.resamples, how.seed).apply(
        lambda cases: partial_spearman(widths[cases], change[cases], covariates[cases])
    )
    return nested, [{"control": control, "task": task, "partial_spearman": interval(draws)}]


def concordances(
    cohort: Cohort, behaviours: Sequence[Behaviour], settings: AnalysisSettings
) -> Rows:
    """A row for each model, and for the first model's paired gain on each control."""
    pairs, tables = sample_pairs(cohort.patients, settings.pairs, settings.seed), {}
    for support in behaviours[0].embeddings:
        columns = [(support, name) for name in _STRUCTURAL if (support, name) in cohort.descriptors]
        table = cohort.descriptors[columns].to_numpy(float)
        usable = np.isfinite(table).all(1) & bool(columns)
        if cohort.enough(f"concordance: {support}", usable, "with that support"):
            tables[support] = table

    def rho(support: str) -> np.ndarray:
        embeddings = [each.embeddings[support] for each in behaviours]
        return concordance(tables[support], embeddings, pairs, cohort.bootstrap)

    draws = dict(zip(tables, parallel_map(rho, tables, "Concordance"), strict=True))
    if len(draws) > 1:
        draws["mean"] = np.mean(list(draws.values()), 0)
    rows: Rows = []
    for index, each in enumerate(behaviours):
        rows.append({"model": each.name, **{k: interval(d[:, index]) for k, d in draws.items()}})
    for index, control in enumerate(behaviours[1:], 1):
        gaps = {name: interval(each[:, 0] - each[:, index]) for name, each in draws.items()}
        rows.append({"model": f"gain on {control.name}", **gaps})
    return rows if draws else []
