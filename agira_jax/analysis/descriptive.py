"""The descriptors of each support, and the paired contrasts between supports (Table 17)."""

import itertools
from typing import Any

import numpy as np
from scipy import stats

from agira_jax.analysis.classical import holm
from agira_jax.analysis.cohort import Cohort, Rows
from agira_jax.core.statistics import interval

# The union of the lungs serves the strata only, as in the paper.
_CONTRASTED = ("image", "thorax", "left_lung", "right_lung", "heart")


def summarise(cohort: Cohort) -> dict[str, dict[str, Any]]:
    """Returns {support: {descriptor: {cases, median, quartiles}}}."""
    summary: dict[str, dict[str, Any]] = {}
    for (support, name), values in cohort.descriptors.items():
        summary.setdefault(support, {})[name] = {
            "cases": int(values.count()),
            "median": interval(cohort.bootstrap.median(values)),
            "quartiles": values.quantile([0.25, 0.75]).tolist(),
        }
    return summary


def contrasts(cohort: Cohort) -> Rows:
    """Wilcoxon's signed-rank test, with Holm's correction within each descriptor.

    The test needs independent pairs, so a patient's differences are averaged first.
    """
    table, rows = cohort.descriptors, []
    common = [support for support in _CONTRASTED if support in cohort.common_supports]
    for name in ("box_dimension", "d1", "d2", "width"):
        supports = [each for each in common if (each, name) in table]
        family = []
        for first, second in itertools.combinations(supports, 2):
            gaps = table[first, name] - table[second, name]
            if cohort.enough(f"contrasts: {first}, {second}", gaps.notna(), "with both supports"):
                means = gaps.groupby(cohort.patients).mean().dropna()
                family.append(
                    {
                        "descriptor": name,
                        "first": first,
                        "second": second,
                        "patients": len(means),
                        "median_difference": interval(cohort.bootstrap.median(gaps)),
                        "p_value": stats.wilcoxon(means).pvalue if means.any() else 1.0,
                    }
                )
        adjusted = holm(np.array([row["p_value"] for row in family]))
        rows += [{**row, "p_holm": p} for row, p in zip(family, adjusted, strict=True)]
    return rows
