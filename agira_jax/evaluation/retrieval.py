"""Retrieval metrics. A tie counts as it would on average if it were broken at random."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

Scores = Float[np.ndarray, "queries candidates"]
PerQuery = Float[np.ndarray, " queries"]


def twin_groups(reports: Sequence[str] | np.ndarray) -> Int[np.ndarray, " reports"]:
    """Numbers the reports, so that identical ones share a number."""
    return pd.factorize(np.array([" ".join(text.lower().split()) for text in reports], object))[0]


def rivals(
    scores: Scores,
    own: Int[np.ndarray, " queries"],
    groups: Int[np.ndarray, " candidates"] | None = None,
) -> tuple[PerQuery, PerQuery]:
    """How many candidates beat each query's own, and how many tie with it.

    Candidates in the same group as the query's own do neither.
    """
    groups = np.arange(scores.shape[1]) if groups is None else groups
    target, others = scores[np.arange(len(own)), own][:, None], groups != groups[own][:, None]
    # Written so that a NaN score loses.
    return (~(scores <= target) & others).sum(1), ((scores == target) & others).sum(1)


def hits(ahead: PerQuery | float, tied: PerQuery, k: int) -> PerQuery:
    """The chance that the query's own candidate is among the first k."""
    return np.clip((k - ahead) / (tied + 1), 0, 1)


def recall_at_k(
    scores: Float[np.ndarray, "images reports"],
    k: int = 10,
    reports: Sequence[str] | np.ndarray | None = None,
) -> float:
    """Recall@k as the mean of both directions, where image i belongs with report i.

    Given the `reports`, an identical report does not outrank an image's own. In the other
    direction only a report's own image is a hit.
    """
    scores, own = np.asarray(scores), np.arange(len(scores))
    groups = None if reports is None else twin_groups(reports)
    both = hits(*rivals(scores, own, groups), k) + hits(*rivals(scores.T, own), k)
    return float(both.mean() / 2)


def precision_at_k(
    scores: Scores, relevant: Bool[np.ndarray, "queries candidates"], k: int
) -> PerQuery:
    """The share of each query's first k candidates that are relevant."""
    last = np.partition(scores, -k, axis=1)[:, -k, None]
    ahead, tied = scores > last, scores == last
    places = k - ahead.sum(1)
    return ((relevant & ahead).sum(1) + places * (relevant & tied).sum(1) / tied.sum(1)) / k
