"""A small U-Net that outlines the lungs and the heart, and judges the image as a whole."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt8
from PIL import Image

from agira_jax.core.images.films import Pixels, equalised, stretched
from agira_jax.core.images.masks import REGIONS
from agira_jax.core.nn.convolution import ConvNorm

SIDE = 128
KINDS = ("frontal", "lateral", "other")
TURNS = ("upright", "upside down", "quarter")


class Logits(NamedTuple):
    """What the network says of B images."""

    regions: Float[Array, "B 1+R S S"]  # the background, then `REGIONS`
    kind: Float[Array, "B 3"]
    turn: Float[Array, "B 3"]
    inverted: Float[Array, " B"]
    mirrored: Float[Array, " B"]


def network_input(pixels: Pixels) -> UInt8[np.ndarray, "S S 2"]:
    """An image of any shape, squashed to a square, on two grey scales that ignore its exposure."""
    picture = Image.fromarray(pixels).resize((SIDE, SIDE), Image.Resampling.BILINEAR, None, 3.0)
    small = np.asarray(picture)
    return np.stack([stretched(small), equalised(small)], -1)


class UNet(nn.Module):
    """Its finest level has a quarter of the input's side, as a CPU is slow on few channels."""

    widths: tuple[int, ...]

    @nn.compact
    def __call__(self, images: UInt8[Array, "B S S 2"], train: bool = False) -> Logits:
        def unit(x: Array, width: int, size: int = 3, stride: int = 1) -> Array:
            return nn.relu(ConvNorm(width, size, stride)(x, train))

        x, levels = unit(images / 127.5 - 1, self.widths[0], 7, 4), []
        for level, width in enumerate(self.widths):
            x = unit(x, width, stride=2) if level else x
            x = x + unit(x, width)
            levels.append(x)
        # The coarsest level sees the whole chest, so it can carry an outline through an opacity.
        whole = nn.relu(nn.Dense(96)(unit(x, 24, 1).reshape(len(x), -1)))
        verdicts = nn.Dense(8)(jnp.concatenate([whole, x.mean((1, 2))], -1))
        for finer in reversed(levels[:-1]):
            coarse = ConvNorm(finer.shape[-1], 1)(x, train)
            x = unit(finer + coarse.repeat(2, 1).repeat(2, 2), finer.shape[-1])
        count, side, classes = len(x), x.shape[1], 1 + len(REGIONS)
        # Each cell predicts its four quarters.
        quarters = nn.Dense(4 * classes)(x).reshape(count, side, side, classes, 2, 2)
        regions = quarters.transpose(0, 3, 1, 4, 2, 5).reshape(count, classes, 2 * side, 2 * side)
        regions = jax.image.resize(regions, (count, classes, SIDE, SIDE), "linear")
        return Logits(regions, verdicts[:, :3], verdicts[:, 3:6], verdicts[:, 6], verdicts[:, 7])
