"""How far an attention map is from covering the image evenly."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from agira_jax.core.images.resizing import resize_image
from agira_jax.fractal.boxes import DIVIDING_SIZES, as_plane
from agira_jax.fractal.spectrum import multifractal_spectrum


@dataclasses.dataclass(frozen=True)
class Concentration:
    """The information and correlation dimensions, and the finite-scale concentration index."""

    d1: float
    d2: float
    fci: float


def attention_concentration(
    attention: ArrayLike, sizes: Sequence[int] = DIVIDING_SIZES, side: int = 224
) -> Concentration:
    """Eq. 43, on a map of any shape, resized to `side` and clipped at 0. Uniform gives FCI 0."""
    resized = resize_image(as_plane(attention, "the attention map").astype(np.float64), side)
    d1, d2 = multifractal_spectrum(resized.clip(0), sizes, (1, 2)).dimensions
    return Concentration(float(d1), float(d2), float(2 - d2))
