"""Nested cross-validation of standardised logistic and ridge models, all folds at once.

A permutation test repeats the whole procedure thousands of times, so the 125 fits (5 outer folds,
each with 4 inner folds and a refit, at 5 strengths) are one batched Newton solve over shared
features. A fold is a 0/1 weight on the cases; standardising within it equals scaling each
coefficient's penalty by the feature's variance there.
"""

import numpy as np
from jaxtyping import Float
from sklearn.model_selection import GroupKFold, StratifiedGroupKFold

OUTER_FOLDS, INNER_FOLDS = 5, 4
# The weight of half the squared coefficients against the summed loss: scikit-learn's alpha or 1/C.
STRENGTHS = (1e-2, 1e-1, 1.0, 1e1, 1e2)

Features = Float[np.ndarray, "cases features"]
Coefficients = Float[np.ndarray, "folds strengths terms"]

_MOST_NEWTON_STEPS = 100
# Steps are measured by the most that any logit moves. After a small one the curvature is kept.
_SAME_CURVATURE, _LAST_STEP = 0.2, 0.02


class NestedModel:
    """The folds of one outcome, which keep each patient whole."""

    def __init__(self, outcome: np.ndarray, patients: np.ndarray, seed: int = 0) -> None:
        """A boolean outcome gets logistic models, and any other gets ridge models."""
        self._binary = outcome.dtype == bool
        self._outcome = outcome.astype(np.float32 if self._binary else np.float64)
        self._signs: np.ndarray = 2 * self._outcome - 1
        splitter = StratifiedGroupKFold if self._binary else GroupKFold

        def split(cases: np.ndarray, folds: int) -> list[tuple[np.ndarray, np.ndarray]]:
            parts = splitter(folds, shuffle=True, random_state=seed)
            return [
                (cases[fit], cases[held])
                for fit, held in parts.split(cases, outcome[cases], patients[cases])
            ]

        # Each outer fold comes first, followed by its inner folds.
        self.folds = [
            fold
            for outer in split(np.arange(len(outcome)), OUTER_FOLDS)
            for fold in (outer, *split(outer[0], INNER_FOLDS))
        ]
        self._fit, self._held = np.zeros((2, len(self.folds), 1, len(outcome)), self._outcome.dtype)
        for index, (fit, held) in enumerate(self.folds):
            self._fit[index, 0, fit] = self._held[index, 0, held] = 1

    def predict(
        self, features: Features, start: Coefficients | None = None
    ) -> tuple[Float[np.ndarray, " cases"], Coefficients]:
        """Returns held-out logits or values, and the coefficients of every fit.

        `start`, the coefficients of a model on the leading features, only saves Newton steps.
        """
        scaled = (features - features.mean(0)) / np.maximum(features.std(0), 1e-12)
        design = np.vstack([np.ones(len(scaled)), scaled.T]).astype(self._outcome.dtype)
        penalties = self._penalties(design)
        if self._binary:
            coefficients = self._logistic(design, penalties, start)
        else:
            gram = _Gram(design)(self._fit)
            coefficients = _solve(gram, penalties, _times(self._fit * self._outcome, design.T))
        scores = _times(coefficients, design)
        losses = self._losses(scores)
        held_out = (losses @ self._held.mT).reshape(OUTER_FOLDS, 1 + INNER_FOLDS, len(STRENGTHS))
        chosen = held_out[:, 1:].sum(1).argmin(1)
        outer = np.arange(OUTER_FOLDS) * (1 + INNER_FOLDS)
        return (scores[outer, chosen] * self._held[outer, 0]).sum(0), coefficients

    def _penalties(self, design: np.ndarray) -> Coefficients:
        share = self._fit / self._fit.sum(-1, keepdims=True)
        variances = np.maximum(_times(share, (design**2).T) - _times(share, design.T) ** 2, 1e-4)
        variances[..., 0] = 1e-9  # The intercept is free.
        return variances * np.array(STRENGTHS, design.dtype)[:, None]

    def _losses(self, scores: np.ndarray) -> np.ndarray:
        if not self._binary:
            return (scores - self._outcome) ** 2
        # log(1 + exp(x)), several times faster than `np.logaddexp`.
        return np.log(1 + np.exp(np.minimum(scores * -self._signs, 80)))

    def _logistic(
        self, design: np.ndarray, penalties: Coefficients, start: Coefficients | None
    ) -> Coefficients:
        coefficients = np.zeros_like(penalties)
        if start is not None:
            coefficients[..., : start.shape[-1]] = start
        gram, reach = _Gram(design), np.full(1, np.inf)
        pull = _times(self._fit * self._signs, design.T)
        for _ in range(_MOST_NEWTON_STEPS):
            centred = np.tanh(_times(coefficients / 2, design))  # 2p - 1
            fitted = centred * self._fit
            descent = (pull - _times(fitted, design.T)) / 2 - penalties * coefficients
            if reach.max() > _SAME_CURVATURE:
                fitted *= centred
                curvature = gram(np.subtract(1.000001 * self._fit, fitted, out=fitted)) / 4
            step = _solve(curvature, penalties, descent)
            moves = _times(step, design)
            reach = np.abs(moves, out=moves).max(-1, keepdims=True)
            # The loss is sure to fall if no logit moves by more than 1.5, or else under this
            # damping (Bach, 2010, "Self-concordant analysis for logistic regression").
            coefficients += step * np.where(reach < 1.5, 1, np.log1p(reach) / reach.clip(1.5))
            if reach.max() < _LAST_STEP:
                break
        return coefficients


class _Gram:
    """Weighted Gram matrices of one design, as a single product with its pairs of rows."""

    def __init__(self, design: Float[np.ndarray, "terms cases"]) -> None:
        first, second = np.triu_indices(len(design))
        self._products = (design[first] * design[second]).T
        self._place = np.zeros((len(design), len(design)), int)
        self._place[first, second] = self._place[second, first] = np.arange(len(first))

    def __call__(self, weights: np.ndarray) -> np.ndarray:
        return _times(weights, self._products)[..., self._place]


def _times(stack: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """`stack @ matrix` in one BLAS call, where NumPy would make one for each fold."""
    return (stack.reshape(-1, stack.shape[-1]) @ matrix).reshape(*stack.shape[:-1], -1)


def _solve(gram: np.ndarray, penalties: Coefficients, target: np.ndarray) -> Coefficients:
    system = gram + penalties[..., None] * np.eye(penalties.shape[-1], dtype=gram.dtype)
    return np.linalg.solve(system, target[..., None])[..., 0]
