"""AGIRA's image encoder on a backbone that is no ViT. This is ours, not the paper's.

Masking, the state embeddings and the attention map all work on tokens. So the backbone's patches
become the tokens of one new transformer block, which learns along with its sensors.
"""

from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from agira_jax.core.backbones.image import ImageBackbone
from agira_jax.core.backbones.vit import Vit, VitShape, fit_positions
from agira_jax.core.nn.layers import normalise


def token_shape(backbone: ImageBackbone) -> VitShape:
    """The ViT that sees this backbone's tokens: itself, or the new block."""
    if isinstance(backbone, VitShape):
        return backbone
    return VitShape(
        patch=backbone.stride, width=256, layers=1, heads=4, hidden=1024, decoder_layers=0
    )


class Hybrid(Vit):
    """A `Vit` whose tokens are a backbone's features: the pooled one, and then the patches."""

    backbone: ImageBackbone | None = None

    @nn.compact
    def stem(self, images: Float[Array, "B S S"]) -> Float[Array, "B L D"]:
        assert self.backbone is not None
        module: Any = self.backbone.module(self.dtype, self.remat).clone(parent=None)
        # All its variables are one entry, so that BatchNorm's statistics travel as weights do.
        variables = self.variable(
            "params", "backbone", lambda: module.init(self.make_rng("params"), images, False)
        )
        patches, pooled = module.apply(variables.value, images, False)
        x = jnp.concatenate(
            [pooled[:, None], patches.reshape(images.shape[0], -1, pooled.shape[1])], 1
        )
        x = self.patches(normalise(x, None, self.shape.epsilon, self.dtype))
        positions = jnp.asarray(fit_positions(self.positions, x.shape[1] - 1)).at[0].add(self.cls)
        return (x + positions).astype(self.dtype)
