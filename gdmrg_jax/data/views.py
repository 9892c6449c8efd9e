"""The square of each image that the encoder sees."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Array, Float, Int, UInt8

from agira_jax.core.images.canvas import Canvases, canvas_boxes, centre_boxes, kept_shapes, paste
from agira_jax.core.images.films import equalised
from agira_jax.core.nn.resample import crop_and_resize
from gdmrg_jax.settings import ImageSettings


def view_boxes(shapes: Int[np.ndarray, "N 2"], config: ImageSettings) -> Float[np.ndarray, "N 4"]:
    """What the encoder sees of images with these heights and widths, as fractions of each."""
    if config.fit == "crop":
        return centre_boxes(shapes, config.crop)
    half = (kept_shapes(shapes) / shapes)[:, ::-1] / 2
    return np.concatenate([0.5 - half, 0.5 + half], 1).astype(np.float32)


def on_canvases(
    images: Sequence[UInt8[np.ndarray, "_ _"]], canvas: tuple[int, int], config: ImageSettings
) -> Canvases:
    """The host's part: images as arrays of one shape."""
    shapes = np.array([image.shape for image in images])
    boxes = canvas_boxes(view_boxes(shapes, config), shapes)
    images = list(map(equalised, images)) if config.equalise else images
    return Canvases(*paste(images, canvas), boxes[:, None])


def cut_views(canvases: Canvases, size: int) -> Float[Array, "B size size"]:
    """The device's part: the views of `on_canvases`, in [0, 1]."""
    return crop_and_resize(*canvases, size)[:, 0]
