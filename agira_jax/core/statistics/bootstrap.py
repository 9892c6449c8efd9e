"""The cluster bootstrap, as weights on the cases, so that all resamples are computed at once."""

from collections.abc import Callable

import numpy as np
from jaxtyping import Float, Int
from numpy.typing import ArrayLike

from agira_jax.core.errors import UserError
from agira_jax.core.statistics.estimate import Draws

Weights = Float[np.ndarray, "cases draws"]

# How many weights are expanded to floats at a time.
_BLOCK = 1 << 20


class Bootstrap:
    """Resamples of patients with replacement. Each method returns `Draws`, and skips NaN cases."""

    def __init__(self, patients: ArrayLike, resamples: int = 2000, seed: int = 0) -> None:
        """`patients` holds one identifier for each case."""
        if resamples < 0 or seed < 0:
            raise UserError("the number of resamples and the seed cannot be negative")
        names, self._patient = np.unique(np.asarray(patients), return_inverse=True)
        self.patients = len(names)
        generator = np.random.default_rng(seed)
        counts = np.ones((1 + resamples, self.patients), np.uint8)
        for row in counts[1:]:
            drawn = generator.integers(self.patients, size=self.patients)
            row[:] = np.bincount(drawn, minlength=self.patients)
        self._counts = np.ascontiguousarray(counts.T)

    def weighted(
        self, statistic: Callable[[Weights], np.ndarray], cases: ArrayLike | None = None
    ) -> Draws:
        """Applies a statistic to how often each of `cases` (indices; all by default) is drawn."""
        patient = self._patient if cases is None else self._patient[np.asarray(cases, int)]
        width = max(1, _BLOCK // max(1, len(patient)))
        with np.errstate(invalid="ignore", divide="ignore"):
            blocks = [
                statistic(self._counts[patient, start : start + width].astype(np.float64))
                for start in range(0, self._counts.shape[1], width)
            ]
        return np.concatenate(blocks)

    def apply(self, statistic: Callable[[Int[np.ndarray, " cases"]], ArrayLike]) -> Draws:
        """Applies any function of case indices to one resample after another."""
        cases = np.arange(len(self._patient))
        return np.array(
            [statistic(np.repeat(cases, counts[self._patient])) for counts in self._counts.T]
        )

    def total(self, values: ArrayLike) -> Draws:
        """Sums `values[cases, ...]` over the cases. Ratios of totals give F1, BLEU and the like."""
        known = np.asarray(values, np.float64)
        known = np.where(np.isnan(known), 0.0, known)
        return self.weighted(lambda weights: np.tensordot(weights, known, (0, 0)))

    def mean(self, values: ArrayLike) -> Draws:
        """Averages `values[cases, ...]` over the cases."""
        with np.errstate(invalid="ignore"):
            return self.total(values) / self.total(~np.isnan(np.asarray(values, np.float64)))

    def median(self, values: ArrayLike) -> Draws:
        """The median of one value a case."""
        numbers = np.asarray(values, np.float64)
        order = np.argsort(numbers)[: np.count_nonzero(~np.isnan(numbers))]
        ordered = np.append(numbers[order], np.nan)

        def statistic(weights: Weights) -> np.ndarray:
            running, half = weights.cumsum(0), weights.sum(0) / 2
            return (ordered[(running < half).sum(0)] + ordered[(running <= half).sum(0)]) / 2

        return self.weighted(statistic, order)

    def auc(self, scores: ArrayLike, positive: ArrayLike) -> Draws:
        """The area under the ROC curve, a tie counting half. `positive` holds 1, 0 or NaN."""
        values, truth = np.asarray(scores, np.float64), np.asarray(positive, np.float64)
        truth = np.where(np.isnan(values), np.nan, truth)
        negatives, positives = np.flatnonzero(truth == 0), np.flatnonzero(truth == 1)
        negatives = negatives[np.argsort(values[negatives])]
        below = np.searchsorted(values[negatives], values[positives], "left")
        not_above = np.searchsorted(values[negatives], values[positives], "right")

        def statistic(weights: Weights) -> np.ndarray:
            running, hits = _running_sum(weights[: len(negatives)]), weights[len(negatives) :]
            wins = (hits * (running[below] + running[not_above])).sum(0) / 2
            return wins / (hits.sum(0) * running[-1])

        return self.weighted(statistic, np.concatenate([negatives, positives]))

    def spearman(self, first: ArrayLike, second: ArrayLike) -> Draws:
        """The rank correlation of two values a case, ranked afresh in each resample."""
        pairs = np.column_stack([first, second]).astype(np.float64)
        cases = np.flatnonzero(~np.isnan(pairs).any(1))

        def statistic(weights: Weights) -> np.ndarray:
            left, right = (_centred_ranks(column, weights) for column in pairs[cases].T)
            spread = (weights * left**2).sum(0) * (weights * right**2).sum(0)
            return (weights * left * right).sum(0) / np.sqrt(spread)

        return self.weighted(statistic, cases)


def _centred_ranks(values: Float[np.ndarray, " cases"], weights: Weights) -> Weights:
    """Returns each case's mid-rank less the mean rank, when cases repeat as `weights` says."""
    order = np.argsort(values)
    running = _running_sum(weights[order])
    below = np.searchsorted(values[order], values, "left")
    not_above = np.searchsorted(values[order], values, "right")
    return (running[below] + running[not_above] - running[-1]) / 2


def _running_sum(weights: Weights) -> np.ndarray:
    """Row k is the sum of the first k rows."""
    running = np.zeros((len(weights) + 1, weights.shape[1]))
    np.cumsum(weights, 0, out=running[1:])
    return running
