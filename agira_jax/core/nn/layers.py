"""Dense, normalisation and activation layers with PyTorch's numerics.

Left to autodiff, each of these would keep several arrays of its input's size for the backward
pass. Here each keeps at most one, which sets both the memory and much of the time of a step.

Axis names, here and everywhere: B batch, L query tokens, S key tokens, D width, H heads,
E width of a head or of an embedding, N patches, P values of a patch, R regions, V vocabulary.
"""

import functools
import math
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from agira_jax.core.nn.products import Dtype, linear, product


class Dense(nn.Module):
    """A linear layer that multiplies in `dtype` and accumulates in float32."""

    features: int
    dtype: Dtype = jnp.float32
    kernel_init: nn.initializers.Initializer = nn.initializers.xavier_uniform()

    def __call__(self, x: Float[Array, "*leading D"]) -> Float[Array, "*leading features"]:
        return linear(x, *self.weights(x.shape[-1]), self.dtype)

    def gelu(self, x: Float[Array, "*leading D"]) -> Float[Array, "*leading features"]:
        """This layer, followed by the GELU."""
        return linear_gelu(x, *self.weights(x.shape[-1]), self.dtype)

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
        return normalise(x, self.weights(x.shape[-1]), self.epsilon, self.dtype)

    @nn.compact
    def weights(self, width: int) -> tuple[Array, Array]:
        """The scale and the bias, for a caller that folds them into the next layer."""
        scale = self.param("scale", nn.initializers.ones, (width,))
        return scale, self.param("bias", nn.initializers.zeros, (width,))


@functools.partial(jax.custom_vjp, nondiff_argnums=(2, 3))
def normalise(
    x: Float[Array, "*leading D"], affine: tuple[Array, Array] | None, epsilon: float, dtype: Dtype
) -> Float[Array, "*leading D"]:
    """Rows of mean 0 and variance 1, times a scale and plus a bias if `affine` gives them."""
    return _forward(x, affine, epsilon, dtype)[0]


def _forward(x: Array, affine: Any, epsilon: float, dtype: Dtype) -> tuple[Array, Any]:
    rows = _fenced(x.reshape(-1, x.shape[-1]))
    y, factor = _standardise(rows, epsilon)
    y = _fenced((y * affine[0] + affine[1] if affine else y).astype(dtype))
    # Without a scale and a bias the result serves the backward pass, and a sensor keeps it anyway.
    kept = (rows, None) if affine else (y, factor)
    return y.reshape(x.shape), (*kept, affine, jnp.empty(0, x.dtype))


def _backward(epsilon: float, _: Dtype, kept: Any, change: Array) -> tuple[Array, Any]:
    (rows, factor, affine, like_x), shape, of_affine = kept, change.shape, None
    rows, factor, change = _fenced((rows, factor, change.reshape(rows.shape)))
    y, change = rows.astype(jnp.float32), change.astype(jnp.float32)
    if affine:
        y, factor = _standardise(y, epsilon)
        of_affine, change = ((change * y).sum(0), change.sum(0)), change * affine[0]
    along = y * (change * y).mean(-1, keepdims=True)
    of_x = factor * (change - change.mean(-1, keepdims=True) - along)
    return _fenced(of_x.astype(like_x.dtype)).reshape(shape), of_affine


normalise.defvjp(_forward, _backward)


def _standardise(x: Array, epsilon: float) -> tuple[Array, Array]:
    # The two-pass variance survives BERT's large outliers.
    x = x.astype(jnp.float32)
    centred = x - x.mean(-1, keepdims=True)
    factor = jax.lax.rsqrt(jnp.square(centred).mean(-1, keepdims=True) + epsilon)
    return centred * factor, factor


def _fenced(arrays: Any) -> Any:
    """Keeps the kernel of a norm or a softmax apart from its neighbours.

    For each neighbour that it might join, XLA's GPU backend tries every tiling of every axis. That
    takes most of a step's compile time, and saves almost no memory traffic.
    """
    return jax.lax.platform_dependent(
        arrays, cuda=jax.lax.optimization_barrier, default=lambda x: x
    )


def linear_gelu(
    x: Float[Array, "*leading D"], kernel: Float[Array, "D F"], bias: Array, dtype: Dtype
) -> Float[Array, "*leading F"]:
    """The exact GELU of x W + b. Only x W is written and kept: the rest is computed again."""
    y = product("nd,df->nf", x.reshape(-1, x.shape[-1]), kernel, dtype, dtype)
    return _biased_gelu(y, bias).reshape(*x.shape[:-1], -1)


def _gelu(x: Array, bias: Array) -> Array:
    """y Φ(y) for y = x + bias. Φ is the normal distribution function."""
    y = x.astype(jnp.float32) + bias
    return (y * 0.5 * (1 + jax.lax.erf(y * math.sqrt(0.5)))).astype(x.dtype)


def _gelu_backward(kept: tuple[Array, Array], change: Array) -> tuple[Array, Array]:
    # Without the barrier, XLA would keep the forward pass's intermediate values instead.
    return jax.vjp(_gelu, jax.lax.optimization_barrier(kept[0]), kept[1])[1](change)


_biased_gelu = jax.custom_vjp(_gelu)
_biased_gelu.defvjp(lambda x, bias: (_gelu(x, bias), (x, bias)), _gelu_backward)


@jax.custom_vjp
def softmax(scores: Float[Array, "*leading S"]) -> Float[Array, "*leading S"]:
    """The softmax of the last axis."""
    rows = _fenced(scores.reshape(-1, scores.shape[-1]))
    return _fenced(jax.nn.softmax(rows)).reshape(scores.shape)


def _softmax_backward(kept: Array, change: Array) -> tuple[Array]:
    y, change = _fenced([x.reshape(-1, kept.shape[-1]) for x in (kept, change)])
    return (_fenced(y * (change - (y * change).sum(-1, keepdims=True))).reshape(kept.shape),)


softmax.defvjp(lambda scores: (softmax(scores),) * 2, _softmax_backward)
