"""Dense, normalisation and activation layers with PyTorch's numerics.

Left to autodiff, each of these would keep several arrays of its input's size for the backward
pass. Here each keeps at most one, which sets both the memory and much of the time of a step.

Axis names, here and everywhere: B batch, L query tokens, S key tokens, D width, H heads,
E width of a head or of an embedding, N patches, P values of a patch, R regions, V vocabulary.
"""

import functools
import math

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from agira_jax.core.nn.products import Dtype, linear


class Dense(nn.Module):
    """A linear layer that multiplies in `dtype` and accumulates in float32."""

    features: int
    dtype: Dtype = jnp.float32
    kernel_init: nn.initializers.Initializer = nn.initializers.xavier_uniform()

    def __call__(self, x: Float[Array, "*leading D"]) -> Float[Array, "*leading features"]:
        return linear(x, *self.weights(x.shape[-1]), self.dtype)

    @nn.compact
    def weights(self, width: int) -> tuple[Array, Array]:
        """The kernel and the bias, for a caller that folds something into them."""
        kernel = self.param("kernel", self.kernel_init, (width, self.features))
        return kernel, self.param("bias", nn.initializers.zeros, (self.features,))


class LayerNorm(nn.Module):
    """Layer normalisation, computed in float32 and returned in `dtype`."""

    epsilon: float
    dtype: Dtype = jnp.float32

    def __call__(self, x: Float[Array, "*leading D"]) -> Float[Array, "*leading D"]:
        scale, bias = self.weights(x.shape[-1])
        return (standardise(x, self.epsilon) * scale + bias).astype(self.dtype)

    @nn.compact
    def weights(self, width: int) -> tuple[Array, Array]:
        """The scale and the bias, for a caller that folds them into the next layer."""
        scale = self.param("scale", nn.initializers.ones, (width,))
        return scale, self.param("bias", nn.initializers.zeros, (width,))


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def standardise(x: Float[Array, "*leading D"], epsilon: float) -> Float[Array, "*leading D"]:
    """Rows of mean 0 and variance 1, in float32."""
    return _standardise(x, epsilon)[0]


def _standardise(x: Array, epsilon: float) -> tuple[Array, Array]:
    # The two-pass variance survives BERT's large outliers.
    x = x.astype(jnp.float32)
    centred = x - x.mean(-1, keepdims=True)
    factor = jax.lax.rsqrt(jnp.square(centred).mean(-1, keepdims=True) + epsilon)
    return centred * factor, factor


@standardise.defjvp
def _standardise_jvp(epsilon: float, primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    (y, factor), change = _standardise(primals[0], epsilon), tangents[0].astype(jnp.float32)
    along = y * (change * y).mean(-1, keepdims=True)
    return y, factor * (change - change.mean(-1, keepdims=True) - along)


@jax.jit
@jax.checkpoint
def gelu(x: Array) -> Array:
    """The exact GELU. Its slope is computed again in the backward pass."""
    # This rounding changes nothing. It stops XLA's CPU backend from fusing the slope into the
    # products around it, which is slower.
    kind = jnp.finfo(x.dtype)
    wide = jax.lax.reduce_precision(x.astype(jnp.float32), kind.nexp, kind.nmant)
    return (wide * 0.5 * (1 + jax.lax.erf(wide * math.sqrt(0.5)))).astype(x.dtype)


@jax.custom_jvp
def softmax(scores: Float[Array, "*leading S"]) -> Float[Array, "*leading S"]:
    """The softmax of the last axis."""
    return jax.nn.softmax(scores)


@softmax.defjvp
def _softmax_jvp(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    y, (change,) = softmax(*primals), tangents
    return y, y * (change - (y * change).sum(-1, keepdims=True))
