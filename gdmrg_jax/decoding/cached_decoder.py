"""The decoder as a step of beam search, with one key/value cache for all beams of an image.

The K beams are the K queries of one row. Each step appends their keys to the image's cache, and
a mask records which slots each beam descends from. So the cache is never reordered or copied, and
the prompt's keys and the image's cross-attention keys exist once instead of K times.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from agira_jax.core.nn.attention import KeyValues
from agira_jax.core.nn.bert import Bert
from agira_jax.core.nn.products import Dtype
from gdmrg_jax.config import DecodingConfig
from gdmrg_jax.decoding.beam_search import Search, beam_search


class _History(NamedTuple):
    cache: tuple[KeyValues, ...]
    ancestry: Bool[Array, "B K S"]


def write_reports(
    decoder: Bert,
    params: Any,
    fused: Float[Array, "B N D"],
    prompts: Int[Array, "B P"],
    end: int,
    forbidden: Sequence[int],
    config: DecodingConfig,
) -> Search:
    """Continues each prompt by beam search, never with a token in `forbidden`.

    With guidance w, `prompts` has a second half: for each image, a prompt to contrast with. A token
    then scores log p + w (log p - log p_contrast), renormalised, as in classifier-free guidance.
    """
    bert = decoder.bind({"params": params})
    (batch, length), beams = prompts.shape, config.beams
    slots = np.arange(length + beams * config.max_tokens)
    allowed = ~np.isin(np.arange(decoder.shape.vocabulary), forbidden)

    # Stored by output, once for all steps, a kernel meets a few rows a third faster on a CPU.
    stored = jax.lax.optimization_barrier(_turned(params, decoder.dtype))

    def for_each_prompt(x: Array) -> Array:
        return jnp.concatenate([x, x]) if config.guidance else x

    memory = jax.tree.map(for_each_prompt, bert.remember(fused))

    def next_token(bert: Bert, hidden: Array) -> Array:
        logits = bert.logits(hidden)
        if config.guidance:
            own, contrast = jnp.split(logits, 2)
            logits = own + config.guidance * (own - contrast)
        return jnp.where(allowed, jax.nn.log_softmax(logits), -jnp.inf)

    def step(history: _History, tokens: Array, parents: Array, index: Array) -> tuple[Array, Any]:
        bert = decoder.bind({"params": _turned(stored, decoder.dtype)})
        tokens, parents = for_each_prompt(tokens), for_each_prompt(parents)
        slot = length + beams * index
        inherited = jnp.take_along_axis(history.ancestry, parents[..., None], 1)
        ancestry = inherited | (slots == slot + jnp.arange(beams)[:, None])
        hidden, cache = bert(
            tokens,
            ancestry,
            positions=jnp.full((1, 1), length + index),
            memory=memory,
            cache=history.cache,
            index=slot,
        )
        return next_token(bert, hidden), _History(cache, ancestry)

    hidden, written = bert(prompts, jnp.tri(length, dtype=bool)[None], memory=memory)
    room = ((0, 0), (0, 0), (0, len(slots) - length), (0, 0))
    cache = jax.tree.map(lambda part: jnp.pad(part, room), written)
    history = _History(cache, jnp.broadcast_to(slots < length, (batch, beams, len(slots))))
    return beam_search(step, history, next_token(bert, hidden[:, -1]), end, config)


def _turned(params: Any, dtype: Dtype) -> Any:
    """The parameters, with each kernel transposed and in the precision of its product."""
    return jax.tree.map_with_path(
        lambda path, x: x.T.astype(dtype) if path[-1].key == "kernel" else x, params
    )
