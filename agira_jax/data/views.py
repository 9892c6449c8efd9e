"""What the host reads for an image: its pixels and boxes, or the stem's stored tokens."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Protocol

import numpy as np

from agira_jax.core.dataset.feature_cache import Features
from agira_jax.core.dataset.folder import Dataset
from agira_jax.core.images.canvas import Canvases, canvas_boxes, canvas_shape, centre_boxes, paste
from agira_jax.core.images.films import equalised
from agira_jax.data.batch import StemTokens, Views
from agira_jax.data.crops import crop_boxes, in_view
from agira_jax.settings import Settings


class ViewSource(Protocol):
    """Images by manifest row. Row -1 is an empty slot."""

    @property
    def regions(self) -> np.ndarray:
        """[rows, R, 4] boxes of the regions, as fractions of each row's view."""

    def read(self, rows: np.ndarray, crops: bool, copies: np.ndarray | None = None) -> Views:
        """The whole view of each row, and with `crops` its three regions.

        `copies` chooses among a stem's augmented copies of a view, where 0 is the plain one.
        """


@dataclasses.dataclass(frozen=True)
class PixelViews:
    """Canvases with the boxes to cut from them: the whole view first, then the regions."""

    dataset: Dataset
    canvas: tuple[int, int]
    boxes: np.ndarray  # [rows, 1 + R, 4], in canvas pixels
    regions: np.ndarray
    equalise: bool

    @classmethod
    def build(
        cls,
        dataset: Dataset,
        settings: Settings,
        priors: Mapping[str, Sequence[float]],
        prior_share: float,
        found: np.ndarray | None = None,
    ) -> "PixelViews":
        """Works out every box once. `prior_share` of the images leave their masks unused.

        A region without a mask takes the segmenter's box in `found`, and failing that its prior.
        """
        shapes = dataset.manifest[["height", "width"]].to_numpy()
        whole = centre_boxes(shapes, settings.model.view_fraction)[:, None]
        unused = np.random.default_rng(0).random((len(shapes), 1, 1)) < prior_share
        tight = np.where(unused, np.nan, dataset.region_boxes)
        if found is not None:
            tight = np.where(np.isnan(tight), found, tight)
        regions = crop_boxes(shapes, tight, priors, settings.model.crop_margin)
        places = in_view(regions, whole)
        if settings.loss.full_to_full:
            regions = np.broadcast_to(whole, regions.shape)
        boxes = canvas_boxes(np.concatenate([whole, regions], 1), shapes[:, None])
        return cls(dataset, canvas_shape(shapes), boxes, places, settings.model.equalise)

    def read(self, rows: np.ndarray, crops: bool, copies: np.ndarray | None = None) -> Canvases:
        images = [self.dataset.pixels(row) if row >= 0 else None for row in rows.tolist()]
        if self.equalise:
            images = [None if image is None else equalised(image) for image in images]
        return Canvases(*paste(images, self.canvas), self.boxes[rows, : 1 + 3 * crops])


@dataclasses.dataclass(frozen=True)
class StemViews:
    """The stem's output for some rows, computed once."""

    rows: np.ndarray  # sorted
    whole: Features
    crop_rows: np.ndarray  # sorted
    crops: Features | None
    regions: np.ndarray
    copies: Sequence[Features] = ()  # like `whole`

    def read(self, rows: np.ndarray, crops: bool, copies: np.ndarray | None = None) -> StemTokens:
        at = np.searchsorted(self.rows, rows)
        whole = self.whole[at]
        for number, copy in enumerate(self.copies if copies is not None else (), 1):
            whole[copies == number] = copy[at[copies == number]]
        if crops and self.crops is not None:
            return StemTokens(whole, self.crops[np.searchsorted(self.crop_rows, rows)])
        return StemTokens(whole, None)
