"""Every table of Section 3.3, from measured cases and frozen models."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from agira_jax.analysis.associations import concordances, increments
from agira_jax.analysis.classical import tertiles
from agira_jax.analysis.cohort import Behaviour, Cohort
from agira_jax.analysis.descriptive import contrasts, summarise
from agira_jax.analysis.robustness import robustness
from agira_jax.analysis.settings import AnalysisSettings
from agira_jax.analysis.strata import TERTILES, sensitivity, stratified


def audit_tables(
    cohort: Cohort, behaviours: Sequence[Behaviour], settings: AnalysisSettings
) -> dict[str, Any]:
    """`behaviours` is the model and then its controls. What is left out is noted in `cohort`."""
    tables: dict[str, Any] = {
        "descriptors": summarise(cohort),
        "contrasts": contrasts(cohort),
        "robustness": robustness(cohort),
    }
    tables["sensitivity"], tables["sensitivity_gains"] = sensitivity(cohort, behaviours)
    if not behaviours:
        cohort.left_out["incremental_value, strata, concordance"] = "they need --model"
        return tables
    tables["concordance"] = concordances(cohort, behaviours, settings)
    tables["strata"] = stratified(cohort, behaviours)
    tables["incremental_value"], tables["partial_spearman"] = increments(
        cohort, behaviours, settings
    )
    if not behaviours[0].outcomes:
        reason = "they need two classes, or more than ten different reports"
        cohort.left_out["incremental_value, strata"] = reason
    elif len(behaviours) == 1:
        cohort.left_out["incremental_value"] = "it needs a --control, such as a no_anatomy model"
    return tables


def case_columns(cohort: Cohort, behaviours: Sequence[Behaviour]) -> pd.DataFrame:
    """Every value that the tables are made from, a row a case."""
    names = [*TERTILES, ""]
    columns: dict[str, Any] = {
        "tertile": [names[group] for group in tertiles(cohort.widths, cohort.classes)],
        **{f"{support} {name}": values for (support, name), values in cohort.descriptors.items()},
        **cohort.conventional,
    }
    for behaviour in behaviours:
        for task, outcome in behaviour.outcomes.items():
            prefix = f"{behaviour.name}: {task}"
            columns |= {prefix: outcome.success, f"{prefix} margin": outcome.margin}
            columns[f"{prefix} entropy"], columns[f"{prefix} top gap"] = outcome.uncertainty.T
    return pd.DataFrame(columns)
