"""Whether heat maps lie on lesions, beside what other images' maps would score."""

from collections.abc import Iterable, Sequence

import numpy as np
from jaxtyping import Bool, Float

from agira_jax.core.images.resizing import resize_image

Corners = Sequence[float]

_SIDE = 56  # of the lattice on which maps and boxes overlap
_MOST_OTHERS = 500


def covered(
    boxes: Sequence[Corners], view: Corners, side: int = 224
) -> Bool[np.ndarray, "side side"]:
    """The cells of a lattice over `view` that lie in any box."""
    steps = (np.arange(side) + 0.5) / side
    x, y = view[0] + steps * (view[2] - view[0]), view[1] + steps * (view[3] - view[1])
    inside = np.zeros((side, side), bool)
    for x0, y0, x1, y1 in boxes:
        inside |= np.outer((y0 <= y) & (y < y1), (x0 <= x) & (x < x1))
    return inside


def own_and_shuffled(
    maps: Float[np.ndarray, "cases G G"],
    views: Float[np.ndarray, "cases 4"],
    boxes: Iterable[Sequence[Corners]],
) -> Float[np.ndarray, "cases 2 2"]:
    """Pointing and IoU, each with the case's own map and as the mean over the other cases' maps.

    A map points at the centre of its highest cell, and marks what is above half of its height. A
    flat map points nowhere.
    """
    count, grid = maps.shape[:2]
    peaks = (
        np.column_stack(np.divmod(maps.reshape(count, -1).argmax(1), grid))[:, ::-1] + 0.5
    ) / grid
    sloped, marked = np.ptp(maps, axis=(1, 2)) > 0, np.array([_marked(each) for each in maps])
    values = np.zeros((count, 2, 2))
    for case, (view, own) in enumerate(zip(views, boxes, strict=True)):
        chosen = (case + np.arange(min(count, _MOST_OTHERS))) % count
        points, edges = view[:2] + peaks[chosen, None] * (view[2:] - view[:2]), np.array(own)
        hits = ((edges[:, :2] <= points) & (points <= edges[:, 2:])).all(2).any(1) & sloped[chosen]
        truth = covered(own, view, _SIDE)
        union = np.maximum((marked[chosen] | truth).sum((1, 2)), 1)
        scores = np.stack([hits, (marked[chosen] & truth).sum((1, 2)) / union])
        values[case] = np.column_stack([scores[:, 0], scores[:, min(count - 1, 1) :].mean(1)])
    return values


def _marked(heat: Float[np.ndarray, "G G"]) -> Bool[np.ndarray, "side side"]:
    smooth = resize_image(heat.astype(np.float64), _SIDE)
    return (smooth > (smooth.min() + smooth.max()) / 2) & (np.ptp(heat) > 0)
