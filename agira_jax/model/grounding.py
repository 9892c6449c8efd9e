"""Where a phrase may lie, and how well each patch matches it. Ours. NumPy or JAX arrays alike."""

from typing import Any

import numpy as np
from jaxtyping import Bool, Float

# Outside its regions, a phrase's log prior falls by 1 for each such share of the view's side.
_FALL = 0.03


def patch_centres(grid: int) -> Float[np.ndarray, "2 N"]:
    """Each patch's y and x, from -0.5 to 0.5."""
    return ((np.indices((grid, grid)) + 0.5) / grid - 0.5).reshape(2, -1).astype(np.float32)


def log_prior(
    boxes: Float[Any, "B R 4"],
    centres: Float[Any, "#B 2 N"],
    regions: Bool[Any, "#B T R"],
    deepest: float,
) -> Float[Any, "B T N"]:
    """0 inside a phrase's regions, and down to -`deepest` outside. With no region, 0 everywhere."""
    xp = boxes.__array_namespace__()
    y, x = (centres[:, None, axis] + 0.5 for axis in (0, 1))
    x0, y0, x1, y1 = (boxes[..., edge, None] for edge in range(4))
    outside = xp.maximum(xp.maximum(x0 - x, x - x1), xp.maximum(y0 - y, y - y1))
    depths = xp.clip(outside / _FALL, 0, deepest)[:, None]
    nearest = xp.min(xp.where(regions[..., None], depths, deepest), axis=2)
    return -nearest * xp.any(regions, axis=2, keepdims=True)
