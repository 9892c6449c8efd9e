"""Dense, normalisation and dropout layers with PyTorch's numerics.

Axis names, here and everywhere: B batch, L query tokens, S key tokens, D width, H heads,
E width of a head or of an embedding, N patches, P values of a patch, R regions, V vocabulary.
"""

import functools
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

Dtype = Any

gelu = functools.partial(jax.nn.gelu, approximate=False)


class Dense(nn.Module):
    """A linear layer that multiplies in `dtype` and accumulates in float32."""

    features: int
    dtype: Dtype = jnp.float32
    use_bias: bool = True
    kernel_init: nn.initializers.Initializer = nn.initializers.xavier_uniform()

    @nn.compact
    def __call__(self, x: Float[Array, "*leading D"]) -> Float[Array, "*leading features"]:
        kernel = self.param("kernel", self.kernel_init, (x.shape[-1], self.features))
        # XLA's CPU backend is much faster on one matrix than on a batch of them.
        rows = x.reshape(-1, x.shape[-1]).astype(self.dtype)
        y = jnp.dot(rows, kernel.astype(self.dtype), preferred_element_type=jnp.float32)
        if self.use_bias:
            y = y + self.param("bias", nn.initializers.zeros, (self.features,))
        return y.astype(self.dtype).reshape(*x.shape[:-1], self.features)


def batched_product(pattern: str, left: Array, right: Array, dtype: Dtype) -> Array:
    """An einsum with batch axes that multiplies in `dtype` and accumulates in float32."""

    def product(left: Array, right: Array) -> Array:
        return jnp.einsum(pattern, left, right, preferred_element_type=jnp.float32)

    def widened(left: Array, right: Array) -> Array:
        return product(left.astype(jnp.float32), right.astype(jnp.float32))

    operands = left.astype(dtype), right.astype(dtype)
    if dtype == jnp.float32:
        return product(*operands)
    # XLA's CPU backend has no bfloat16 kernel for some layouts of the backward pass.
    return jax.lax.platform_dependent(*operands, cpu=widened, default=product)


def layer_norm(epsilon: float, dtype: Dtype, name: str | None = None) -> nn.LayerNorm:
    """LayerNorm with the two-pass variance, which survives BERT's large outliers."""
    return nn.LayerNorm(epsilon=epsilon, dtype=dtype, use_fast_variance=False, name=name)


def dropout(module: nn.Module, x: Array, rate: float, train: bool) -> Array:
    """Inverted dropout, drawn from the module's "dropout" stream.

    Random bits cost more than the arithmetic on a CPU, so each 32-bit word decides two values.
    """
    if not train or rate == 0:
        return x
    size = x.shape[-1]
    words = jax.random.bits(module.make_rng("dropout"), (*x.shape[:-1], (size + 1) // 2))
    halves = jax.lax.bitcast_convert_type(words, jnp.uint16).reshape(*x.shape[:-1], -1)
    keep = halves[..., :size] >= round(rate * 65536)
    return jnp.where(keep, x / (1 - rate), 0).astype(x.dtype)
