"""Whether the finite-scale descriptors predict an outcome beyond the other features (Table 18)."""

import dataclasses

import numpy as np
from scipy import stats

from agira_jax.analysis.classical import residuals
from agira_jax.analysis.nested import Features, NestedModel
from agira_jax.analysis.parallel import parallel_map
from agira_jax.core.statistics import Bootstrap, Estimate, interval
from agira_jax.core.statistics.estimate import Draws


@dataclasses.dataclass(frozen=True)
class Increment:
    """Held-out AUROC for a boolean outcome, and held-out R^2 for any other."""

    texture: Estimate
    conventional: Estimate  # texture and uncertainty
    finite_scale: Estimate
    combined: Estimate
    increment: Estimate  # combined less conventional
    p_value: float


def incremental_value(
    outcome: np.ndarray,
    texture: Features,
    uncertainty: Features,
    finite_scale: Features,
    patients: np.ndarray,
    *,
    resamples: int = 2000,
    permutations: int = 5000,
    seed: int = 0,
) -> Increment:
    """Compares feature sets under nested cross-validation, and tests the increment."""
    model, bootstrap = NestedModel(outcome, patients, seed), Bootstrap(patients, resamples, seed)
    conventional = np.hstack([texture, uncertainty])
    sets = (texture, conventional, finite_scale, np.hstack([conventional, finite_scale]))
    draws = [_score_draws(model.predict(features)[0], outcome, bootstrap) for features in sets]
    p_value = _permutation_test(
        model, outcome, conventional, finite_scale, patients, permutations, seed
    )
    first, second, third, fourth = (interval(each) for each in draws)
    return Increment(first, second, third, fourth, interval(draws[3] - draws[1]), p_value)


def _permutation_test(
    model: NestedModel,
    outcome: np.ndarray,
    conventional: Features,
    finite_scale: Features,
    patients: np.ndarray,
    permutations: int,
    seed: int,
) -> float:
    """One-sided p-value of the combined model's score.

    Shuffling the outcome, as the paper does, also breaks its tie to the conventional features,
    and so tests whether anything predicts it. Here only the part of the descriptors that those
    features do not explain is shuffled, between whole patients, which leaves everything but the
    increment in place.
    """
    unexplained = residuals(finite_scale, conventional)
    explained = finite_scale - unexplained
    _, start = model.predict(conventional)
    blocks = _exchangeable_blocks(patients)

    def score(order: np.ndarray) -> float:
        features = np.hstack([conventional, explained + unexplained[order]])
        predicted, _ = model.predict(features, start)
        # Each is the reported score up to constants.
        if outcome.dtype == bool:
            return float(stats.rankdata(predicted.astype(np.float64))[outcome].sum())
        return -float(((predicted - outcome) ** 2).sum())

    def shuffled(index: int) -> float:
        generator, order = np.random.default_rng([seed, 1, index]), np.empty(len(outcome), int)
        for block in blocks:
            order[block] = generator.permutation(block)
        return score(order)

    observed = score(np.arange(len(outcome)))
    null = np.array(parallel_map(shuffled, range(permutations), "Permuting"))
    reached = np.count_nonzero(null >= observed - 1e-9 * abs(observed))
    return (1 + reached) / (1 + len(null)) if len(null) else np.nan


def _exchangeable_blocks(patients: np.ndarray) -> list[np.ndarray]:
    """For each number of cases that patients have, those patients' cases, a row a patient."""
    _, patient, sizes = np.unique(patients, return_inverse=True, return_counts=True)
    cases = np.argsort(patient, kind="stable")
    return [cases[sizes[patient[cases]] == size].reshape(-1, size) for size in np.unique(sizes)]


def _score_draws(predicted: np.ndarray, outcome: np.ndarray, bootstrap: Bootstrap) -> Draws:
    if outcome.dtype == bool:
        return bootstrap.auc(predicted, outcome)
    centred = outcome - outcome.mean()
    variance = bootstrap.mean(centred**2) - bootstrap.mean(centred) ** 2
    return 1 - bootstrap.mean((predicted - outcome) ** 2) / variance
