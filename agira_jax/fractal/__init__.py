"""Finite-scale fractal descriptors of any image and mask (Section 2.6), in NumPy and SciPy."""

from agira_jax.fractal.attention import Concentration, attention_concentration
from agira_jax.fractal.boxes import DIVIDING_SIZES, PAPER_SIZES
from agira_jax.fractal.contours import BoxDimension, boundary, box_dimension
from agira_jax.fractal.descriptors import Settings, describe
from agira_jax.fractal.spectrum import Spectrum, gradient_energy, multifractal_spectrum

__all__ = [
    "DIVIDING_SIZES",
    "PAPER_SIZES",
    "BoxDimension",
    "Concentration",
    "Settings",
    "Spectrum",
    "attention_concentration",
    "boundary",
    "box_dimension",
    "describe",
    "gradient_energy",
    "multifractal_spectrum",
]
