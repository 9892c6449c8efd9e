"""The few batch shapes of a run, chosen before it starts so that nothing recompiles later."""

import numpy as np
from jaxtyping import Int

# How far above the mean, in standard deviations, the largest shape lies when steps were sampled.
_HEADROOM = 5


def choose_capacities(
    demands: Int[np.ndarray, "steps K"], count: int, exhaustive: bool, limit: Int[np.ndarray, " K"]
) -> Int[np.ndarray, "shapes K"]:
    """Up to `count` nested shapes, smallest first, each serving an equal share of the steps.

    `demands` holds the slots of each kind that some steps need, and `limit` what no step can
    exceed. Unless those are all the steps, the largest shape gets room for worse ones.
    """
    ordered = demands[np.argsort(_cost(demands), kind="stable")]
    ends = -(-np.arange(1, count + 1) * len(demands) // count)
    shapes = np.maximum.accumulate(ordered)[ends - 1]
    if not exhaustive:
        rare = np.ceil(demands.mean(0) + _HEADROOM * demands.std(0)).astype(int)
        shapes[-1] = np.minimum(np.maximum(shapes[-1], rare), limit)
    return shapes


def cheapest(demands: Int[np.ndarray, "steps K"]) -> int:
    """The step that fits every shape."""
    return int(np.argmin(_cost(demands)))


def _cost(demands: np.ndarray) -> np.ndarray:
    return (demands / np.maximum(demands.mean(0), 1)).sum(1)
