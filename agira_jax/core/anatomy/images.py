"""The public functions, which take one image as a path or an array."""

import dataclasses
import os

from agira_jax.core.anatomy.segmenter import Reading, load_segmenter
from agira_jax.core.anatomy.shapes import cardiothoracic_ratio
from agira_jax.core.files.limits import MAX_PIXELS
from agira_jax.core.images.inputs import Image
from agira_jax.core.images.masks import Mask
from agira_jax.core.images.reading import stored_pixels

Source = str | os.PathLike[str] | None


@dataclasses.dataclass(frozen=True)
class Anatomy:
    """The lungs and the heart of one image. Left is the patient's, on the image's right."""

    masks: dict[str, Mask]  # left_lung, right_lung and heart, of the image's size
    cardiothoracic_ratio: float
    found: bool  # if not, the masks are empty and the ratio is NaN
    warnings: list[str]

    @classmethod
    def of(cls, reading: Reading, shape: tuple[int, ...]) -> "Anatomy":
        """A reading, on an image of this shape."""
        masks = reading.masks(shape)
        return cls(masks, cardiothoracic_ratio(masks), reading.found, reading.warnings)


def find_anatomy(image: Image, segmenter: Source = None) -> Anatomy:
    """Outlines the lungs and the heart of a frontal radiograph. `segmenter` is another export."""
    pixels = stored_pixels(image, MAX_PIXELS)
    return Anatomy.of(next(load_segmenter(segmenter).read([pixels])), pixels.shape)


def check_image(image: Image, segmenter: Source = None) -> list[str]:
    """What looks wrong with an image, in words. An ordinary frontal radiograph gives []."""
    return next(load_segmenter(segmenter).read([stored_pixels(image, MAX_PIXELS)])).warnings
