"""Generalised dimensions and the Chhabra-Jensen spectrum of a measure."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage

from agira_jax.core.errors import UserError
from agira_jax.fractal.boxes import PAPER_SIZES, as_mask, as_plane, box_sums, check_grid, fit_line

PAPER_MOMENTS = (-1, 0, 1, 2)


@dataclasses.dataclass(frozen=True)
class Spectrum:
    """Arrays follow the order of `moments`. If some size keeps no box, every estimate is NaN."""

    dimensions: NDArray[np.float64]
    alpha: NDArray[np.float64]
    f: NDArray[np.float64]
    width: float  # Eq. 36: alpha at the lowest moment less alpha at the highest; never clamped
    r2: float  # Eq. 39: the mean over the moments
    moments: tuple[float, ...]
    sizes: tuple[int, ...]
    edges: str
    # [3, moments, sizes]: what was fitted for the dimensions, for alpha and for f.
    sequences: NDArray[np.float64] = dataclasses.field(repr=False)


def gradient_energy(image: ArrayLike, sigma: float = 1.0, kappa: float = 1e-4) -> NDArray:
    """Eq. 20 without its mask: central differences of the smoothed image, whose range is [0, 1]."""
    plane = as_plane(image, "the image")
    plane = plane.astype(np.result_type(plane, np.float32), copy=False)
    down, across = np.gradient(ndimage.gaussian_filter(plane, sigma))
    return np.sqrt(down * down + across * across) + kappa


def multifractal_spectrum(
    measure: ArrayLike,
    sizes: Sequence[int] = PAPER_SIZES,
    moments: Sequence[float] = PAPER_MOMENTS,
    support: ArrayLike | None = None,
    occupancy: float = 0.25,
    *,
    edges: str = "pad",
) -> Spectrum:
    """Eq. 21-39, for a non-negative image, within the boolean image `support` if one is given.

    A box is kept if it has mass and the support covers at least `occupancy` of its full area.
    """
    mass = as_plane(measure, "the measure").astype(np.float64, copy=False)
    sizes = check_grid(sizes, edges, mass.shape)
    inside = np.ones(mass.shape, bool) if support is None else as_mask(support, "the support")
    if inside.shape != mass.shape:
        raise UserError(f"the support is {inside.shape} but the measure is {mass.shape}")
    if mass.min() < 0:
        raise UserError("the measure has negative values; pass masses, such as gradient_energy's")
    if not 0 <= occupancy <= 1 or not len(moments):
        raise UserError("occupancy must lie between 0 and 1, and moments cannot be empty")
    masses, q = box_sums(mass * inside, sizes, edges), np.asarray(moments, np.float64)
    areas = box_sums(inside.astype(np.float32), sizes, edges)
    by_size = [
        _sequences(_probabilities(boxes, area.astype(np.float64) / size**2, occupancy), q)
        for boxes, area, size in zip(masses, areas, sizes, strict=True)
    ]
    return fit_sequences(np.stack(by_size, -1), tuple(moments), sizes, edges)


def _probabilities(masses: NDArray, covered: NDArray, occupancy: float) -> NDArray:
    """Eq. 21 and 23: the kept boxes' shares of their total mass."""
    kept = masses[(covered >= occupancy) & (masses > 0)]
    return kept / kept.sum()


def _sequences(p: NDArray, q: NDArray) -> NDArray:
    """At one size: log Z (Eq. 26) or, where q = 1, H (Eq. 29); A (Eq. 32); and F (Eq. 33)."""
    if not len(p):
        return np.full((3, len(q)), np.nan)
    log_p = np.log(p)
    largest = np.maximum(q * log_p.max(), q * log_p.min())
    powers = np.exp(q[:, None] * log_p - largest[:, None])
    total = powers.sum(1)
    log_z, a = np.log(total) + largest, (powers * log_p).sum(1) / total
    # By Eq. 31, log mu = q log p - log Z; and at q = 1, mu = p, so that H = A.
    return np.stack([np.where(q == 1, a, log_z), a, q * a - log_z])


def fit_sequences(
    sequences: NDArray, moments: tuple[float, ...], sizes: tuple[int, ...], edges: str
) -> Spectrum:
    """Eq. 27-28, 30 and 34-39: the slopes against log size."""
    q = np.asarray(moments, np.float64)
    (tau, alpha, f), r2 = fit_line(np.log(sizes), sequences)
    dimensions = tau / np.where(q == 1, 1.0, q - 1)
    width = float(alpha[q.argmin()] - alpha[q.argmax()])
    mean_r2 = float(r2[0].mean())
    return Spectrum(dimensions, alpha, f, width, mean_r2, moments, sizes, edges, sequences)
