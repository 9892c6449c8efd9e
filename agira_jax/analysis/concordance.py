"""Whether cases with like descriptors have like embeddings (Eq. 40-42, Table 20)."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float, Int

from agira_jax.core.statistics import Bootstrap
from agira_jax.core.statistics.estimate import Draws

Pairs = Int[np.ndarray, "2 pairs"]
PairValues = Float[np.ndarray, " pairs"]


def sample_pairs(patients: np.ndarray, count: int = 50_000, seed: int = 0) -> Pairs:
    """Draws up to `count` different unordered pairs, and drops those within one patient."""
    total = len(patients) * (len(patients) - 1) // 2
    index = np.random.default_rng([seed, 2]).choice(total, min(count, total), replace=False)
    second = ((1 + np.sqrt(1 + 8 * index)) // 2).astype(int)
    first = index - second * (second - 1) // 2
    return np.stack([first, second])[:, patients[first] != patients[second]]


def concordance(
    descriptors: Float[np.ndarray, "cases features"],
    embeddings: Sequence[Float[np.ndarray, "cases width"]],
    pairs: Pairs,
    bootstrap: Bootstrap,
) -> Draws:
    """Eq. 42 for each set of unit embeddings: [draws, models]. Cases with a NaN are left out.

    Pairs that share a case are not independent, so it is patients that are resampled, and a pair
    counts as often as the product of its two cases' counts.
    """
    known = np.isfinite(descriptors).all(1)
    first, second = pairs[:, known[pairs].all(0)]
    spread = descriptors[known].std(0)
    standard = descriptors[:, spread > 1e-12] / spread[spread > 1e-12]
    structural = _Ranks(np.linalg.norm(standard[first] - standard[second], axis=1))
    learned = [_Ranks(1 - np.einsum("pd,pd->p", each[first], each[second])) for each in embeddings]

    def statistic(cases: np.ndarray) -> list[float]:
        counts = np.bincount(cases, minlength=len(descriptors)).astype(np.float64)
        weights = counts[first] * counts[second]
        reference = structural.standardised(weights) * weights
        return [float(np.einsum("p,p", reference, each.standardised(weights))) for each in learned]

    return bootstrap.apply(statistic)


class _Ranks:
    """Values sorted once, so that ranking them under new weights takes linear time."""

    def __init__(self, values: PairValues) -> None:
        self._level = np.unique(values, return_inverse=True)[1]

    def standardised(self, weights: PairValues) -> PairValues:
        """Mid-ranks with weighted mean 0 and weighted norm 1."""
        mass = np.bincount(self._level, weights)
        ranks = mass.cumsum() - (mass + weights.sum()) / 2
        norm = np.sqrt(np.einsum("p,p,p", mass, ranks, ranks))
        return (ranks / (norm or np.nan))[self._level]
