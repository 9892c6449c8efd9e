"""The text side of a training step: reports, fragments and masked reports in one packed pass."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from agira_jax import losses
from agira_jax.data.batch import Batch
from agira_jax.model import masking
from agira_jax.model.network import Network


class Texts(NamedTuple):
    """What a micro-batch's texts give."""

    report: Float[Array, "B E"]  # Eq. 6
    fragments: Float[Array, "B R E"]  # t_anat of Eq. 9
    language_loss: Float[Array, ""]
    masked_tokens: Int[Array, ""]
    phrases: tuple[Float[Array, "T E"], Float[Array, " T"]] | None  # with their biases


def encode_texts(
    network: Network,
    part: Batch,
    mean_cls: Float[Array, "B D"],
    key: Array,
    mask_id: int,
    dropout: bool,
) -> Texts:
    """Embeds the clean texts, and predicts the masked tokens given the image (Eq. 16)."""
    tokens, positions, segments = part.texts
    count, wanted, added = len(mean_cls), part.text_start.ravel(), None
    if part.phrases:
        wanted = jnp.concatenate([wanted, part.phrases.start.ravel()])
    clean = len(wanted)
    if words := part.masked:
        study, used = words.study, words.study >= 0
        keys = masking.study_keys(key, part.place, masking.TEXT_MASK)
        order = masking.token_order(keys, words.length, tokens.shape[1])
        masked = words.start[study] + order[study, words.rank]
        flat = tokens.ravel()
        answers = flat[masked]
        flat = flat.at[jnp.where(used, masked, flat.size)].set(mask_id, mode="drop")
        tokens, wanted = flat.reshape(tokens.shape), jnp.concatenate([wanted, masked])
        # Segments 1 to B are the copies for masking. Only they see their study's image.
        images = jnp.pad(network.image_to_text(mean_cls), ((1, 0), (0, 0)))
        added = images[jnp.where(segments <= count, segments, 0)]

    hidden, _ = network.text(
        tokens,
        segments[:, :, None] == segments[:, None],
        positions=positions,
        added=added,
        select=wanted,
        train=dropout,
    )
    embedded = network.text_head(hidden[: 4 * count]).reshape(count, 4, -1)
    loss, masked_tokens = jnp.zeros(()), jnp.zeros((), int)
    if added is not None:
        loss = losses.masked_language_loss(network.text.logits(hidden[clean:]), answers, used)
        masked_tokens = used.sum()
    phrases = network.embed_phrases(hidden[4 * count : clean]) if part.phrases else None
    return Texts(embedded[:, 0], embedded[:, 1:], loss, masked_tokens, phrases)
