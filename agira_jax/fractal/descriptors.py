"""Every descriptor of one radiograph, under the protocol of Section 2.6.2."""

import dataclasses
from collections.abc import Mapping

from numpy.typing import ArrayLike, NDArray

from agira_jax.core.errors import UserError
from agira_jax.fractal.boxes import PAPER_SIZES, check_grid
from agira_jax.fractal.contours import BoxDimension, box_dimension
from agira_jax.fractal.radiograph import WHOLE_IMAGE, Radiograph
from agira_jax.fractal.spectrum import (
    PAPER_MOMENTS,
    Spectrum,
    gradient_energy,
    multifractal_spectrum,
)


@dataclasses.dataclass(frozen=True)
class Settings:
    """The defaults are the paper's."""

    side: int = 224
    sizes: tuple[int, ...] = PAPER_SIZES
    edges: str = "pad"
    occupancy: float = 0.25
    sigma: float = 1.0
    kappa: float = 1e-4

    def __post_init__(self) -> None:
        check_grid(self.sizes, self.edges, (self.side, self.side))
        if not (self.sigma >= 0 and self.kappa >= 0):
            raise UserError("sigma and kappa cannot be negative")


@dataclasses.dataclass(frozen=True)
class Fits:
    """The boundary and texture fits of one radiograph, by support."""

    boundaries: dict[str, BoxDimension]
    textures: dict[str, Spectrum]

    def descriptors(self) -> dict[str, dict[str, float]]:
        """The same, as plain numbers."""
        found: dict[str, dict[str, float]] = {}
        for name, spectrum in self.textures.items():
            pairs = zip(spectrum.moments, spectrum.dimensions, strict=True)
            found[name] = {f"d{moment}": float(dimension) for moment, dimension in pairs}
            found[name].update(width=spectrum.width, texture_r2=spectrum.r2)
        for name, fit in self.boundaries.items():
            found.setdefault(name, {}).update(box_dimension=fit.dimension, box_r2=fit.r2)
        return found


def texture_spectrum(pixels: NDArray, mask: NDArray, settings: Settings) -> Spectrum:
    """The spectrum of the gradient energy within a mask."""
    measure = gradient_energy(pixels, settings.sigma, settings.kappa)
    return multifractal_spectrum(
        measure, settings.sizes, PAPER_MOMENTS, mask, settings.occupancy, edges=settings.edges
    )


def fit_supports(radiograph: Radiograph, settings: Settings) -> Fits:
    """The whole image has no boundary, and the paper takes no texture of the thorax."""
    side, regions = settings.side, radiograph.regions
    return Fits(
        boundaries={
            name: box_dimension(
                radiograph.contour(name, side), settings.sizes, edges=settings.edges
            )
            for name in regions
        },
        textures={
            name: texture_spectrum(*radiograph.view(name, side), settings)
            for name in (WHOLE_IMAGE, *regions)
            if name != "thorax"
        },
    )


def describe(
    image: ArrayLike,
    masks: Mapping[str, ArrayLike] | None = None,
    settings: Settings | None = None,
) -> dict[str, dict[str, float]]:
    """Returns `{support: {descriptor: value}}` for a grey image and its named boolean masks.

    The supports are "image", each mask that is not empty, "lungs" (left_lung and right_lung) and
    "thorax" (lungs and heart). Boundaries give "box_dimension" and "box_r2"; textures give "d-1",
    "d0", "d1", "d2", "width" and "texture_r2".
    """
    return fit_supports(Radiograph(image, masks), settings or Settings()).descriptors()
