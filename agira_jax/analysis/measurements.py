"""Everything that the audit takes from the pixels, in one visit to each image."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from agira_jax.analysis.conventional import conventional_features
from agira_jax.core.dataset.folder import Dataset
from agira_jax.core.errors import UserError
from agira_jax.core.images.films import inside_frame
from agira_jax.fractal.descriptors import Fits, Settings, fit_supports, texture_spectrum
from agira_jax.fractal.radiograph import Radiograph

OTHER_SIDES = (192, 256)
VARIANTS: tuple[tuple[str, Any], ...] = (
    ("occupancy", 0.15),
    ("occupancy", 0.35),
    ("kappa", 1e-6),
    ("kappa", 1e-3),
    ("sigma", 0.5),
    ("sigma", 1.5),
)


@dataclasses.dataclass(frozen=True)
class Measurement:
    """One case. The last three fields are of its task's support, and empty if it lacks that."""

    fits: Fits
    other_sides: list[Fits]
    finite_scale: dict[str, float]
    conventional: dict[str, float]
    variant_widths: dict[str, float]


def scaled(settings: Settings, side: int) -> Settings:
    """The same analysis on another lattice, with box sizes in proportion."""
    sizes = tuple(max(1, round(size * side / settings.side)) for size in settings.sizes)
    if len(set(sizes)) < len(sizes):
        raise UserError(f"the box sizes {settings.sizes} coincide at {side} pixels; space them out")
    return dataclasses.replace(settings, side=side, sizes=sizes)


def unframed(dataset: Dataset, row: int) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """An image and its masks without a flat border, which would count as texture and as scale."""
    pixels = dataset.pixels(row)
    inside = inside_frame(pixels)
    return pixels[inside], {name: mask[inside] for name, mask in dataset.masks(row).items()}


def measure(
    pixels: np.ndarray, masks: Mapping[str, np.ndarray], support: str, settings: Settings
) -> Measurement:
    radiograph = Radiograph(pixels, masks)
    fits = fit_supports(radiograph, settings)
    other_sides = [fit_supports(radiograph, scaled(settings, side)) for side in OTHER_SIDES]
    if support not in fits.textures or np.isnan(fits.textures[support].width):
        return Measurement(fits, other_sides, {}, {}, {})
    view, found = radiograph.view(support, settings.side), fits.descriptors()[support]
    widths = {
        f"{name} {value:g}": texture_spectrum(*view, dataclasses.replace(settings, **{name: value}))
        for name, value in VARIANTS
    }
    return Measurement(
        fits,
        other_sides,
        {name: found[name] for name in ("box_dimension", "d1", "d2", "width") if name in found},
        conventional_features(*view),
        {name: spectrum.width for name, spectrum in widths.items()},
    )


def descriptor_table(fits: Sequence[Fits]) -> pd.DataFrame:
    """A row a case and a column a (support, descriptor), with NaN where a mask is missing."""
    rows = [
        {
            (support, name): value
            for support, values in each.descriptors().items()
            for name, value in values.items()
        }
        for each in fits
    ]
    table = pd.DataFrame(rows).dropna(axis=1, how="all")
    return table.set_axis(pd.MultiIndex.from_tuples(table.columns), axis=1)
