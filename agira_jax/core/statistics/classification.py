"""How well scores, verdicts and probabilities agree with the truth: 1, 0, or NaN where unknown."""

import numpy as np
from jaxtyping import Float

from agira_jax.core.statistics.bootstrap import Bootstrap, Weights
from agira_jax.core.statistics.estimate import Draws

Values = Float[np.ndarray, " cases"]

BINS = 10


def average_precision(bootstrap: Bootstrap, scores: Values, truth: Values) -> Draws:
    """The area under the precision-recall curve, as a step function."""
    known = np.flatnonzero(~np.isnan(truth))
    order = known[np.argsort(-scores[known], kind="stable")]
    # Cases with equal scores are called together.
    ends = np.searchsorted(-scores[order], -scores[order], "right") - 1
    positive = truth[order] == 1

    def statistic(weights: Weights) -> np.ndarray:
        hits = weights * positive[:, None]
        called = weights.cumsum(0)[ends[positive]]
        precision = hits.cumsum(0)[ends[positive]] / np.maximum(called, 1)
        return (hits[positive] * precision).sum(0) / hits.sum(0)

    return bootstrap.weighted(statistic, order)


def sensitivity(bootstrap: Bootstrap, called: np.ndarray, truth: Values) -> Draws:
    """The share of the positives that are called."""
    return bootstrap.mean(np.where(truth == 1, called, np.nan))


def specificity(bootstrap: Bootstrap, called: np.ndarray, truth: Values) -> Draws:
    """The share of the negatives that are not."""
    return bootstrap.mean(np.where(truth == 0, ~called, np.nan))


def brier_score(bootstrap: Bootstrap, probabilities: Values, truth: Values) -> Draws:
    """The mean squared error of the probabilities."""
    return bootstrap.mean((probabilities - truth) ** 2)


def calibration_error(bootstrap: Bootstrap, probabilities: Values, truth: Values) -> Draws:
    """ECE: the gap between probability and frequency in ten equal bins, weighted by their cases."""
    gaps = bootstrap.mean(_in_bins(probabilities) * (probabilities - truth)[:, None])
    return np.abs(gaps).sum(1)


def reliability(probabilities: Values, truth: Values) -> Float[np.ndarray, "3 bins"]:
    """The mean probability, the frequency and the count of each bin that has a case."""
    members = _in_bins(probabilities) & ~np.isnan(truth)[:, None]
    members = members[:, members.any(0)]
    counts = members.sum(0)
    return np.stack(
        [probabilities @ members / counts, np.nan_to_num(truth) @ members / counts, counts]
    )


def _in_bins(probabilities: Values) -> np.ndarray:
    return np.minimum((probabilities * BINS).astype(int), BINS - 1)[:, None] == np.arange(BINS)
