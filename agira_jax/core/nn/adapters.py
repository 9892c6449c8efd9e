"""The small modules through which a frozen encoder learns. Equations are AGIRA's."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from agira_jax.core.nn.layers import Dense, LayerNorm, linear_gelu, normalise
from agira_jax.core.nn.products import Dtype, linear

_EPSILON = 1e-6


class AnatomySensor(nn.Module):
    """η · W_up GELU(W_down LN(x)) (Eq. 2-3).

    η starts at zero, so a new sensor changes nothing. W_up must therefore start at random: with
    both at zero, no gradient would ever reach either.
    """

    ratio: float
    own_norm: bool
    dtype: Dtype

    @nn.compact
    def __call__(self, x: Float[Array, "*leading D"]) -> Float[Array, "*leading D"]:
        width = x.shape[-1]
        hidden = max(1, round(width * self.ratio))
        down, down_bias = Dense(hidden, name="down").weights(width)
        up, up_bias = Dense(width, name="up").weights(hidden)
        # The norm's weights and η are folded into the two small matrices. Their gradients then
        # come from those of the matrices, and not from sums over every token.
        if self.own_norm:
            gain, shift = LayerNorm(_EPSILON, name="norm").weights(width)
            down, down_bias = gain[:, None] * down, down_bias + (shift[:, None] * down).sum(0)
            x = normalise(x, None, _EPSILON, self.dtype)
        scale = self.param("scale", nn.initializers.zeros, ())
        x = linear_gelu(x, down, down_bias, self.dtype)
        return linear(x, scale * up, scale * up_bias, self.dtype)


class ProjectionHead(nn.Module):
    """CXR-BERT's head, used for both modalities (Proj of Eq. 5-6). It runs in float32."""

    size: int
    standardise: bool

    @nn.compact
    def __call__(self, x: Float[Array, "*leading D"]) -> Float[Array, "*leading E"]:
        if self.standardise:
            # Measured before the first step, and constant from then on.
            centre = self.param("centre", nn.initializers.zeros, x.shape[-1:])
            spread = self.param("spread", nn.initializers.ones, x.shape[-1:])
            x = (x - jax.lax.stop_gradient(centre)) / jax.lax.stop_gradient(spread)
        hidden = Dense(self.size, name="hidden").gelu(x)
        return Dense(self.size, name="output")(LayerNorm(1e-12, jnp.float32, name="norm")(hidden))
