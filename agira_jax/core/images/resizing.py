"""Resizing to the analysis lattice, with Pillow's conventions."""

import functools

import numpy as np
from numpy.typing import NDArray
from scipy import sparse


def resize_image(image: NDArray, side: int) -> NDArray:
    """Bilinear, and averaged when it shrinks, since aliasing would pass for fine texture."""
    rows = _weights(image.shape[0], side) @ image
    return np.ascontiguousarray((_weights(image.shape[1], side) @ rows.T).T)


def resize_mask(mask: NDArray, side: int) -> NDArray:
    """Nearest neighbour."""
    rows, columns = ((2 * np.arange(side) + 1) * length // (2 * side) for length in mask.shape)
    return mask[rows][:, columns]


@functools.lru_cache(maxsize=2048)
def _weights(length: int, side: int) -> sparse.csr_array:
    reach = max(1.0, length / side)
    centres = (np.arange(side)[:, None] + 0.5) * length / side - 0.5
    taps = np.ceil(centres - reach).astype(int) + np.arange(int(2 * reach) + 1)
    weights = np.maximum(0, 1 - abs(taps - centres) / reach) * ((taps >= 0) & (taps < length))
    weights /= weights.sum(1, keepdims=True)
    starts = np.arange(side + 1) * taps.shape[1]
    entries = (weights.ravel().astype(np.float32), taps.clip(0, length - 1).ravel(), starts)
    return sparse.csr_array(entries, shape=(side, length))
