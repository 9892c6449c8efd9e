"""How the rest of the study reaches the decoder. This is ours, not the paper's."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from agira_jax.core.nn.layers import Dense, normalise
from agira_jax.core.nn.products import Dtype
from gdmrg_jax.data.study import HISTORIES, INPUTS, Study
from gdmrg_jax.labeler.sides import SIDES
from gdmrg_jax.model.encoder import adaptive_pool

_NORMAL = nn.initializers.normal(0.5)


class Context(nn.Module):
    """More rows to attend to. A learnt row stands for whatever is absent, so nothing is masked."""

    grid: int
    dtype: Dtype

    @nn.compact
    def __call__(
        self, fused: Float[Array, "B N D"], study: Study, words: Float[Array, "V E"]
    ) -> Float[Array, "B _ D"]:
        count, _, width = fused.shape
        rows = [fused]
        for name, shown in zip(INPUTS, jnp.asarray(study.shown).T[..., None], strict=True):
            if (given := getattr(study, name)) is None:
                continue
            if name == "indication":
                embedded = normalise(jnp.asarray(words)[given], None, 1e-6, self.dtype)
                own, shown = Dense(width, self.dtype, name=name)(embedded), shown & (given >= 0)
            else:
                own = adaptive_pool(given, self.grid).reshape(count, -1, width)
            own = own + self.param(f"{name}_positions", _NORMAL, own.shape[1:])
            absent = self.param(f"no_{name}", _NORMAL, (width,))
            rows.append(jnp.where(shown[..., None], own, absent).astype(self.dtype))
        return jnp.concatenate(rows, 1)


class Marks(nn.Module):
    """Embeds `data.study.marks`. A token without a mark gets zeros."""

    width: int

    @nn.compact
    def __call__(self, marks: Int[Array, "B L"]) -> Float[Array, "B L D"]:
        def embed(name: str, count: int, values: Array) -> Array:
            table = self.param(name, _NORMAL, (count - 1, self.width))
            return jnp.pad(table, ((1, 0), (0, 0)))[values]

        past, side = jnp.divmod(marks, len(SIDES))
        was = embed("was", 3, jnp.minimum(past, 2))
        where = embed("was_on", HISTORIES - 2, jnp.maximum(past - 2, 0))
        return embed("side", len(SIDES), side) + was + where
