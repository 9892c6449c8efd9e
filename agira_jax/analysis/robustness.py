"""How the descriptors move with the scale window and the resolution (Table 21)."""

import numpy as np

from agira_jax.analysis.classical import consistency
from agira_jax.analysis.cohort import Cohort, Rows
from agira_jax.analysis.measurements import descriptor_table
from agira_jax.core.statistics import Bootstrap, interval
from agira_jax.fractal.contours import fit_counts
from agira_jax.fractal.descriptors import Fits
from agira_jax.fractal.spectrum import fit_sequences

_PRINCIPAL = ("box_dimension", "d2", "width")


def robustness(cohort: Cohort) -> Rows:
    """A row for each descriptor and support, and one over all supports.

    It has the median coefficient of variation when one size is left out, in per cent, and ICC(3,1)
    across the three resolutions.
    """
    measurements, bootstrap, table = cohort.measurements, cohort.bootstrap, cohort.descriptors
    sides = [
        descriptor_table(fits).reindex(columns=table.columns)
        for fits in zip(*(each.other_sides for each in measurements), strict=True)
    ]
    count = len(next(iter(measurements[0].fits.textures.values())).sizes)
    if count < 3:
        cohort.left_out["robustness"] = "leaving a size out needs three sizes or more"
        return []
    windows = np.stack(
        [
            descriptor_table([_without(each.fits, size) for each in measurements])[table.columns]
            for size in range(count)
        ]
    )
    variation = 100 * windows.std(0, ddof=1) / np.maximum(abs(windows.mean(0)), 1e-12)
    rows = []
    for name in _PRINCIPAL:
        columns = [
            key
            for key in table.columns
            if key[1] == name
            and key != ("lungs", "box_dimension")  # The paper has four boundary supports.
            and key[0] in cohort.common_supports
        ]
        spreads = variation[:, table.columns.get_indexer(columns)] if columns else variation[:, :0]
        agreements = [
            consistency(np.column_stack([each[key] for each in (table, *sides)]), bootstrap)
            for key in columns
        ]
        for (support, _), spread, draws in zip(columns, spreads.T, agreements, strict=True):
            rows.append(_row(name, support, bootstrap.median(spread), draws))
        if len(columns) > 1:
            pooled = _pooled_median(spreads, bootstrap)
            rows.append(_row(name, "all", pooled, np.median(agreements, 0)))
    return rows


def _pooled_median(values: np.ndarray, bootstrap: Bootstrap) -> np.ndarray:
    return bootstrap.apply(lambda cases: np.nanmedian(values[cases]))


def _row(name: str, support: str, variation: np.ndarray, agreement: np.ndarray) -> dict:
    return {
        "descriptor": name,
        "support": support,
        "leave_one_out_cv": interval(variation),
        "icc": interval(agreement),
    }


def _without(fits: Fits, position: int) -> Fits:
    def rest(sizes: tuple[int, ...]) -> tuple[int, ...]:
        return sizes[:position] + sizes[position + 1 :]

    return Fits(
        {
            name: fit_counts(np.delete(fit.counts, position), rest(fit.sizes), fit.edges)
            for name, fit in fits.boundaries.items()
        },
        {
            name: fit_sequences(
                np.delete(fit.sequences, position, -1), fit.moments, rest(fit.sizes), fit.edges
            )
            for name, fit in fits.textures.items()
        },
    )
