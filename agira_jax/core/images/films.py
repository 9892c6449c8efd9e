"""Making films look alike, whatever frame and grey scale their source gave them."""

import numpy as np
from jaxtyping import Shaped, UInt8

Pixels = UInt8[np.ndarray, "H W"]

# A line of a frame varies by less than this share of the picture's range, JPEG's ringing included.
_FLAT = 0.02
_SAMPLES = 128


def inside_frame(pixels: Shaped[np.ndarray, "H W"]) -> tuple[slice, slice]:
    """The rows and columns that are left when flat lines are taken off each edge."""
    height, width = pixels.shape
    across = pixels[:, :: max(1, width // _SAMPLES)].astype(np.float32)
    down = pixels[:: max(1, height // _SAMPLES)].astype(np.float32)
    spans = []
    for spread in np.ptp(across, axis=1), np.ptp(down, axis=0):
        varied = np.flatnonzero(spread > _FLAT * spread.max())
        spans.append(slice(varied[0], varied[-1] + 1) if len(varied) else slice(0, len(spread)))
    return spans[0], spans[1]


def equalised(pixels: Pixels) -> Pixels:
    """Each grey level replaced by its mid-rank among the pixels inside the frame.

    Any rising change of the greys, such as another window or gamma, then gives the same picture.
    """
    counts = np.bincount(pixels[inside_frame(pixels)].ravel(), minlength=256)
    ranks = (counts.cumsum() - counts / 2) / counts.sum()
    return np.rint(255 * ranks).astype(np.uint8)[pixels]


def stretched(pixels: Pixels) -> Pixels:
    """The greys from the 1st to the 99th percentile, spread over the whole range."""
    below = np.bincount(pixels.ravel(), minlength=256).cumsum()
    low, high = np.searchsorted(below, np.array([0.01, 0.99]) * pixels.size)
    levels = np.clip((np.arange(256) - low) / max(high - low, 1), 0, 1)
    return np.rint(255 * levels).astype(np.uint8)[pixels]
