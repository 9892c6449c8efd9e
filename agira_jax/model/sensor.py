"""The Anatomy Sensor: the bottleneck adapter that both frozen encoders learn through."""

import flax.linen as nn
from jaxtyping import Array, Float

from agira_jax.core.nn.layers import Dense, Dtype, gelu, layer_norm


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
        if self.own_norm:
            x = layer_norm(1e-6, self.dtype, "norm")(x)
        hidden = gelu(Dense(max(1, round(width * self.ratio)), self.dtype, name="down")(x))
        scale = self.param("scale", nn.initializers.zeros, ())
        return scale.astype(self.dtype) * Dense(width, self.dtype, name="up")(hidden)
