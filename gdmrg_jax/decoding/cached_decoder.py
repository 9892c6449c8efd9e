"""The decoder as a step of beam search, with one key/value cache for all beams of an image.

The K beams are the K queries of one row, and a mask records which slots of the image's cache each
beam descends from. So the cache is never reordered or copied, and the prompt's keys and the image's
cross-attention keys exist once instead of K times.

New keys take the slots that no beam descends from any more. Beams tend to share their past, so
the cache starts little longer than one report, and is enlarged only if it fills up.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from agira_jax.core.backbones.bert import Bert
from agira_jax.core.nn.attention import KeyValues
from agira_jax.core.nn.products import Dtype
from gdmrg_jax.decoding.beam_search import Overflow, Search, Step, beam_search
from gdmrg_jax.decoding.sampling import sample
from gdmrg_jax.settings import DecodingSettings

# Slots for each further beam, to hold the tokens in which it differs from the others.
_SLACK = 16


class _History(NamedTuple):
    cache: tuple[KeyValues, ...]
    ancestry: Bool[Array, "B K S"]

    def is_full(self) -> Bool[Array, ""]:
        """Whether some image may lack a slot for each of its beams."""
        return (~self.ancestry.any(1)).sum(1).min() < self.ancestry.shape[1]

    def with_slots(self, count: int) -> "_History":
        """This history, with free slots added."""
        ancestry = jnp.pad(self.ancestry, ((0, 0), (0, 0), (0, count - self.ancestry.shape[2])))
        return _History(tuple(layer.with_slots(count) for layer in self.cache), ancestry)


def write_reports(
    decoder: Bert,
    params: Any,
    fused: Float[Array, "B N D"],
    prompts: Int[Array, "B P"],
    end: int,
    forbidden: Sequence[int],
    config: DecodingSettings,
    added: Float[Array, "B P D"] | None = None,
) -> Search:
    """Continues each prompt by beam search, never with a token in `forbidden`.

    With guidance w, `prompts` has a second half: for each image, a prompt to contrast with. A token
    then scores log p + w (log p - log p_contrast), renormalised, as in classifier-free guidance.
    """
    length, beams = prompts.shape[1], config.beams
    step, history, first = _start(decoder, params, fused, prompts, forbidden, config, added, beams)
    most = length + beams * config.max_tokens
    usual = length + config.max_tokens + (beams - 1) * _SLACK
    if 3 * most < 4 * usual:  # too small a saving to compile a second loop for
        return beam_search(step, history.with_slots(most), first, end, config)
    overflow = Overflow(_History.is_full, lambda history: history.with_slots(most))
    return beam_search(step, history.with_slots(usual), first, end, config, overflow)


def sample_reports(
    decoder: Bert,
    params: Any,
    fused: Float[Array, "B N D"],
    prompts: Int[Array, "B P"],
    end: int,
    forbidden: Sequence[int],
    config: DecodingSettings,
    added: Float[Array, "B P D"] | None = None,
) -> Int[Array, "B K T"]:
    """As `write_reports`, by sampling. Samples share no past, so each is a row of its own."""
    count, slots = config.candidates - 1, prompts.shape[1] + config.max_tokens
    fused, prompts, added = jax.tree.map(lambda x: jnp.repeat(x, count, 0), (fused, prompts, added))
    step, history, first = _start(decoder, params, fused, prompts, forbidden, config, added, 1)

    def in_rows(history: _History, tokens: Array, _: Array, index: Array) -> tuple[Array, Any]:
        rows = tokens.reshape(-1, 1)
        scores, history = step(history, rows, jnp.zeros_like(rows), index)
        return scores.reshape(*tokens.shape, -1), history

    return sample(in_rows, history.with_slots(slots), first[::count], end, config)


def _start(
    decoder: Bert,
    params: Any,
    fused: Array,
    prompts: Array,
    forbidden: Sequence[int],
    config: DecodingSettings,
    added: Array | None,
    beams: int,
) -> tuple[Step, _History, Float[Array, "B V"]]:
    """The step, and its state and the first token's scores after the prompt."""
    # The barrier has the kernels rounded once for all steps.
    params = jax.lax.optimization_barrier(_rounded(params, decoder.dtype))
    bert, (batch, length) = decoder.bind({"params": params}), prompts.shape
    allowed = ~np.isin(np.arange(decoder.shape.vocabulary), forbidden)

    def for_each_prompt(x: Array) -> Array:
        return jnp.concatenate([x, x]) if config.guidance else x

    memory = jax.tree.map(for_each_prompt, bert.remember(fused))

    def next_token(hidden: Array) -> Array:
        logits = bert.logits(hidden)
        if config.guidance:
            own, contrast = jnp.split(logits, 2)
            logits = own + config.guidance * (own - contrast)
        return jnp.where(allowed, jax.nn.log_softmax(logits), -jnp.inf)

    def step(history: _History, tokens: Array, parents: Array, index: Array) -> tuple[Array, Any]:
        tokens, parents = for_each_prompt(tokens), for_each_prompt(parents)
        inherited = jnp.take_along_axis(history.ancestry, parents[..., None], 1)
        slots = jnp.argsort(inherited.any(1))[:, :beams]
        ancestry = inherited | (jnp.arange(inherited.shape[2]) == slots[..., None])
        hidden, cache = bert(
            tokens,
            ancestry,
            positions=jnp.full((1, 1), length + index),
            memory=memory,
            cache=history.cache,
            slots=slots,
        )
        return next_token(hidden), _History(cache, ancestry)

    hidden, written = bert(prompts, jnp.tri(length, dtype=bool)[None], added=added, memory=memory)
    history = _History(written, jnp.ones((batch, beams, length), bool))
    return step, history, next_token(hidden[:, -1])


def _rounded(params: Any, dtype: Dtype) -> Any:
    """The parameters, with each kernel in the precision of its product."""
    return jax.tree.map_with_path(
        lambda path, x: x.astype(dtype) if path[-1].key == "kernel" else x, params
    )
