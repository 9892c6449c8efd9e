"""Several reports an image, drawn at random and yet the same every time."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from gdmrg_jax.decoding.beam_search import Step, forbid_repeats
from gdmrg_jax.settings import DecodingSettings

# A token this much less likely than the best is never drawn: label smoothing leaves a long tail.
_FLOOR = 0.04


def sample(
    step: Step, state: Any, first: Float[Array, "B V"], end: int, config: DecodingSettings
) -> Int[Array, "B K T"]:
    """`config.candidates - 1` reports for each image, padded with the end token.

    All images share the noise, so that an image's reports do not depend on its batch.
    """
    (batch, vocabulary), count = first.shape, config.candidates - 1
    own = jnp.broadcast_to(jnp.arange(count), (batch, count))  # each extends itself
    # The cool samples read best, and the warm ones show what else the report might say.
    heats = config.temperature * jnp.linspace(1, 0.5, count)[:, None]

    def draw(tokens: Array, scores: Array, index: Array) -> Array:
        too_early = (jnp.arange(vocabulary) == end) & (index < config.min_tokens)
        scores = jnp.where(too_early, -jnp.inf, scores)
        if config.no_repeat:
            scores = forbid_repeats(scores, tokens, index, config.no_repeat)
        likely = scores >= scores.max(-1, keepdims=True) + jnp.log(_FLOOR)
        noise = jax.random.gumbel(jax.random.fold_in(jax.random.key(0), index), scores.shape[1:])
        chosen = jnp.where(likely, scores + heats * noise, -jnp.inf).argmax(-1)
        ended = (index > 0) & (tokens[:, :, index - 1] == end)
        return tokens.at[:, :, index].set(jnp.where(ended, end, chosen))

    def go_on(carry: tuple[Array, Array, Any]) -> Array:
        index, tokens, _ = carry
        return (index < config.max_tokens) & (tokens[:, :, index - 1] != end).any()

    def advance(carry: tuple[Array, Array, Any]) -> tuple[Array, Array, Any]:
        index, tokens, state = carry
        scores, state = step(state, tokens[:, :, index - 1], own, index - 1)
        return index + 1, draw(tokens, scores, index), state

    tokens = jnp.full((batch, count, config.max_tokens), end, jnp.int32)
    tokens = draw(tokens, jnp.repeat(first[:, None], count, 1), jnp.int32(0))
    return jax.lax.while_loop(go_on, advance, (jnp.int32(1), tokens, state))[1]
