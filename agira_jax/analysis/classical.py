"""The classical statistics of the audit that SciPy lacks."""

import numpy as np
from jaxtyping import Float, Int
from scipy import stats

from agira_jax.core.statistics import Bootstrap
from agira_jax.core.statistics.estimate import Draws

Values = Float[np.ndarray, " cases"]


def holm(p_values: Float[np.ndarray, " tests"]) -> Float[np.ndarray, " tests"]:
    """Holm's step-down adjustment."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return adjusted.clip(max=1)


def consistency(ratings: Float[np.ndarray, "cases raters"], bootstrap: Bootstrap) -> Draws:
    """ICC(3,1) of Shrout and Fleiss, over the cases that every rater scored.

    Their ratio of mean squares equals the mean covariance between raters over the mean variance.
    """
    ratings = np.where(np.isnan(ratings).any(1, keepdims=True), np.nan, ratings)
    mean = bootstrap.mean(ratings)
    covariance = bootstrap.mean(_outer(ratings)) - _outer(mean)
    variances = np.trace(covariance, axis1=1, axis2=2)
    variances = np.where(variances > 1e-12, variances, np.nan)
    return (covariance.sum((1, 2)) - variances) / ((ratings.shape[1] - 1) * variances)


def _outer(rows: np.ndarray) -> np.ndarray:
    return rows[:, :, None] * rows[:, None, :]


def residuals(values: np.ndarray, covariates: Float[np.ndarray, "cases features"]) -> np.ndarray:
    """What a least-squares fit on the covariates and an intercept leaves unexplained."""
    design = np.column_stack([np.ones(len(covariates)), covariates - covariates.mean(0)])
    return values - design @ np.linalg.lstsq(design, values)[0]


def partial_spearman(
    first: Values, second: Values, covariates: Float[np.ndarray, "cases features"]
) -> float:
    """The correlation of two sets of ranks, once the covariates' ranks are regressed out."""
    ranks = stats.rankdata(np.column_stack([first, second, covariates]), axis=0)
    left, right = residuals(ranks[:, :2], ranks[:, 2:]).T
    if min(left @ left, right @ right) < 1e-9:
        return np.nan
    return float(left @ right / np.sqrt((left @ left) * (right @ right)))


def tertiles(values: Values, classes: Int[np.ndarray, " cases"]) -> Int[np.ndarray, " cases"]:
    """Returns 0, 1 or 2 by the tertiles of each case's own class.

    A case gets -1 if it has no value, no class (-1), or fewer than two classmates.
    """
    groups = np.full(len(values), -1)
    for label in np.unique(classes[classes >= 0]):
        members = np.flatnonzero((classes == label) & np.isfinite(values))
        if len(members) >= 3:
            cuts = np.quantile(values[members], [1 / 3, 2 / 3])
            groups[members] = np.searchsorted(cuts, values[members])
    return groups
