"""Where the three anatomy crops lie (Section 2.1).

Boxes are (x0, y0, x1, y1) as fractions of the image, in the order left lung, right lung, heart.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from jaxtyping import Float, Int

# Median tight boxes of 197 CheXmask masks, as fractions of the centre-padded square. The
# patient's left is the image's right.
DEFAULT_PRIORS = {
    "left_lung": (0.548, 0.154, 0.857, 0.783),
    "right_lung": (0.138, 0.153, 0.462, 0.767),
    "heart": (0.386, 0.428, 0.744, 0.753),
}


def crop_boxes(
    shapes: Int[np.ndarray, "N 2"],
    tight: Float[np.ndarray, "N R 4"] | None = None,
    priors: Mapping[str, Sequence[float]] | None = None,
    margin: float = 0.05,
) -> Float[np.ndarray, "N R 4"]:
    """Each mask's box, or the coordinate prior where `tight` is NaN, grown by `margin` a side."""
    sizes = np.tile(np.asarray(shapes, np.float64).reshape(-1, 1, 2)[..., ::-1], 2)
    square = np.array(list((DEFAULT_PRIORS | dict(priors or {})).values()))
    boxes = np.clip(0.5 + (square - 0.5) * sizes.max(-1, keepdims=True) / sizes, 0, 1)
    if tight is not None:
        boxes = np.where(np.isnan(tight).any(-1, keepdims=True), boxes, tight)
    grow = margin * (boxes[..., 2:] - boxes[..., :2])
    return np.clip(boxes + np.concatenate([-grow, grow], -1), 0, 1).astype(np.float32)


def in_view(
    boxes: Float[np.ndarray, "N R 4"], view: Float[np.ndarray, "N 1 4"]
) -> Float[np.ndarray, "N R 4"]:
    """Boxes as fractions of the view, and not of the image."""
    start, end = np.tile(view[..., :2], 2), np.tile(view[..., 2:], 2)
    return ((boxes - start) / (end - start)).astype(np.float32)


def jitter_boxes(boxes: Any, noise: Any, amount: float) -> Any:
    """Shifts and rescales boxes by up to `amount` of their size, inside the image (Table 13).

    `noise` is [..., 3] in [-1, 1]: across, down and scale. Takes NumPy or JAX arrays.
    """
    xp = noise.__array_namespace__()
    size = boxes[..., 2:] - boxes[..., :2]
    half = xp.minimum(size * (1 + amount * noise[..., 2:]), 1) / 2
    centre = xp.clip(boxes[..., :2] + size * (0.5 + amount * noise[..., :2]), half, 1 - half)
    return xp.concatenate([centre - half, centre + half], axis=-1)


def regrid(
    values: Float[np.ndarray, "crops patches"],
    boxes: Float[np.ndarray, "N R 4"],
    view: Float[np.ndarray, "N 1 4"],
    grid: int,
) -> Float[np.ndarray, "N grid grid"]:
    """Shares each crop patch's value, by area, among the cells of a grid over `view`."""
    side = math.isqrt(values.shape[1])

    def overlap(axis: int) -> np.ndarray:
        cells = np.linspace(view[..., axis], view[..., axis + 2], grid + 1, axis=-1)[..., None]
        patches = np.linspace(boxes[..., axis], boxes[..., axis + 2], side + 1, axis=-1)[:, :, None]
        before = np.clip((cells - patches[..., :-1]) / np.maximum(np.diff(patches), 1e-9), 0, 1)
        return np.diff(before, axis=2)

    squares = values.reshape(*boxes.shape[:2], side, side)
    return (overlap(1) @ squares @ overlap(0).swapaxes(2, 3)).sum(1)
