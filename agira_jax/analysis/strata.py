"""Performance by tertile of the spectrum's width (Table 19), and its sensitivity (Table 22)."""

from collections.abc import Sequence

import numpy as np

from agira_jax.analysis.classical import tertiles
from agira_jax.analysis.cohort import Behaviour, Cohort, Rows
from agira_jax.core.statistics import Estimate, interval

TERTILES = ("low", "intermediate", "high")


def stratified(cohort: Cohort, behaviours: Sequence[Behaviour]) -> Rows:
    """Each model's success in each tertile, and the first model's paired gain on each control."""
    groups, (model, *controls), rows = tertiles(cohort.widths, cohort.classes), behaviours, []
    for task, outcome in model.outcomes.items():
        usable = (groups >= 0) & ~np.isnan(outcome.success)
        if not cohort.enough(f"strata: {task}", usable, "with a tertile and an answer"):
            continue
        series = {each.name: each.outcomes[task].success for each in behaviours}
        series |= {f"gain on {each.name}": outcome.success - series[each.name] for each in controls}
        for name, values in series.items():
            cells = _by_tertile(cohort, values, groups)
            rows.append({"task": task, "model": name, "cases": int(usable.sum()), **cells})
    return rows


def sensitivity(cohort: Cohort, behaviours: Sequence[Behaviour]) -> tuple[Rows, Rows]:
    """With one parameter changed: agreement with the reference, and the gains on each control."""
    reference = tertiles(cohort.widths, cohort.classes)
    agreements: Rows = []
    gains: Rows = []
    if not cohort.enough("sensitivity", reference >= 0, "with a tertile"):
        return agreements, gains
    for setting, column in {"reference": cohort.widths, **cohort.variant_widths}.items():
        widths = np.asarray(column)
        groups = tertiles(widths, cohort.classes)
        same = np.where(reference >= 0, groups == reference, np.nan)
        agreements.append(
            {
                "setting": setting,
                "rank_correlation": interval(cohort.bootstrap.spearman(cohort.widths, widths)),
                "tertile_agreement": interval(cohort.bootstrap.mean(same)),
            }
        )
        for control in behaviours[1:]:
            for task, outcome in behaviours[0].outcomes.items():
                gain = outcome.success - control.outcomes[task].success
                cells = _by_tertile(cohort, gain, groups)
                gains.append({"control": control.name, "task": task, "setting": setting, **cells})
    return agreements, sorted(gains, key=lambda row: (row["control"], row["task"]))


def _by_tertile(cohort: Cohort, values: np.ndarray, groups: np.ndarray) -> dict[str, Estimate]:
    member = groups[:, None] == np.arange(len(TERTILES))
    draws = cohort.bootstrap.mean(np.where(member, values[:, None], np.nan)).T
    cells = dict(zip(TERTILES, map(interval, draws), strict=True))
    return {**cells, "high_minus_low": interval(draws[-1] - draws[0])}
