"""Batched beam search in a `while_loop`, over any model."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from gdmrg_jax.settings import DecodingSettings

# (the model's state, each beam's newest token [B, K], the beam that it extends [B, K], the token's
# index in the report) -> (the log-probabilities of the next token [B, K, V], the new state)
Step = Callable[[Any, Array, Array, Array], tuple[Array, Any]]


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Search:
    """The state of a search. B counts images, K beams and T tokens."""

    index: Int[Array, ""]  # tokens chosen so far
    tokens: Int[Array, "B K T"]  # the live beams, best first
    sums: Float[Array, "B K"]  # their log-probabilities
    parents: Int[Array, "B K"]
    ended: Float[Array, "B K"]  # the scores of the best finished reports, best first
    best: Int[Array, "B T"]  # the best one's tokens, padded with the end token
    done: Bool[Array, " B"]


class Overflow(NamedTuple):
    """For a model whose state starts smaller than the worst case needs."""

    is_full: Callable[[Any], Bool[Array, ""]]
    enlarge: Callable[[Any], Any]


def beam_search(
    step: Step,
    state: Any,
    first: Float[Array, "B V"],
    end: int,
    config: DecodingSettings,
    overflow: Overflow | None = None,
) -> Search:
    """Finds the reports with the highest log-probability / (length + offset) ^ penalty.

    The rules are those of transformers' `generate`. A length counts the end token. An image is
    done once it has K finished reports and no live beam scores above the worst of them, so its
    result does not depend on the rest of the batch.

    Args:
      step: The model.
      state: What `step` is first called with.
      first: The log-probabilities of each image's first token.
      end: The id of the end token.
      config: The number of beams and the limits.
      overflow: If the state fills up, the search goes on with a larger one.
    """
    batch, beams = len(first), config.beams
    nothing = jnp.full((batch, beams), -jnp.inf)
    start = Search(
        index=jnp.int32(0),
        tokens=jnp.full((batch, beams, config.max_tokens), end, jnp.int32),
        sums=nothing.at[:, 0].set(0),
        parents=jnp.zeros((batch, beams), jnp.int32),
        ended=nothing,
        best=jnp.full((batch, config.max_tokens), end, jnp.int32),
        done=jnp.zeros(batch, bool),
    )

    def go_on(carry: tuple[Search, Any]) -> Bool[Array, ""]:
        return (carry[0].index < config.max_tokens) & ~carry[0].done.all()

    def advance(carry: tuple[Search, Any]) -> tuple[Search, Any]:
        search, state = carry
        newest = search.index - 1
        scores, state = step(state, search.tokens[:, :, newest], search.parents, newest)
        return _extend(search, scores, end, config), state

    search = _extend(start, jnp.repeat(first[:, None], beams, 1), end, config)
    if overflow:
        search, state = jax.lax.while_loop(
            lambda carry: go_on(carry) & ~overflow.is_full(carry[1]), advance, (search, state)
        )
        state = overflow.enlarge(state)
    return jax.lax.while_loop(go_on, advance, (search, state))[0]


def _extend(
    search: Search, scores: Float[Array, "B K V"], end: int, config: DecodingSettings
) -> Search:
    batch, beams, vocabulary = scores.shape
    index, images = search.index, jnp.arange(batch)[:, None]
    too_early = (jnp.arange(vocabulary) == end) & (index < config.min_tokens)
    totals = jnp.where(too_early, -jnp.inf, scores + search.sums[..., None])
    if config.no_repeat:
        totals = forbid_repeats(totals, search.tokens, index, config.no_repeat)

    # At most K of the best 2K candidates end here, so K others go on.
    # Without the barrier, XLA merges the slices below into top_k, and then sorts whole rows.
    sums, choices = jax.lax.optimization_barrier(
        jax.lax.top_k(totals.reshape(batch, -1), 2 * beams)
    )
    parents, chosen = jnp.divmod(choices, vocabulary)
    tokens = search.tokens[images, parents].at[:, :, index].set(chosen)
    ends = (chosen == end) | (index + 1 == config.max_tokens)
    divisor = (index + 1.0 + config.length_offset) ** config.length_penalty

    finishing = (ends & ~search.done[:, None])[:, :beams]
    finished = jnp.where(finishing, sums[:, :beams] / divisor, -jnp.inf)
    winner = tokens[images[:, 0], finished.argmax(1)]
    best = jnp.where((finished.max(1) > search.ended[:, 0])[:, None], winner, search.best)
    ended = jax.lax.top_k(jnp.concatenate([search.ended, finished], 1), beams)[0]

    sums, kept = jax.lax.top_k(jnp.where(ends, -jnp.inf, sums), beams)
    done = search.done | (sums[:, 0] / divisor <= ended[:, -1])
    return Search(index + 1, tokens[images, kept], sums, parents[images, kept], ended, best, done)


def forbid_repeats(
    totals: Float[Array, "B K V"], tokens: Int[Array, "B K T"], index: Int[Array, ""], size: int
) -> Float[Array, "B K V"]:
    """Rules out each token that would complete a run of `size` which the beam already holds."""
    batch, beams, length = tokens.shape
    places = jnp.arange(length)
    repeats = jnp.broadcast_to((places >= size - 1) & (places < index), tokens.shape)
    for back in range(1, size):
        repeats &= jnp.roll(tokens, back, 2) == tokens[:, :, index - back, None]
    where = jnp.arange(batch)[:, None, None], jnp.arange(beams)[:, None], tokens
    return totals.at[where].min(jnp.where(repeats, -jnp.inf, jnp.inf))
