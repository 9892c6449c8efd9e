"""The image side of a training step: four states, three crops and the reconstruction."""

import dataclasses
import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from agira_jax import losses
from agira_jax.core.backbones.pixel_decoder import pixel_targets
from agira_jax.core.nn.resample import Augmentation, augment, crop_and_resize, resize, warp_sources
from agira_jax.data.batch import Batch, StemTokens, Views
from agira_jax.data.crops import jitter_boxes
from agira_jax.model import masking
from agira_jax.model.grounding import patch_centres
from agira_jax.model.network import FRONTAL, LATERAL, Network
from agira_jax.settings import Settings


class States(NamedTuple):
    """What a study's whole images give."""

    mean_cls: Float[Array, "B D"]  # the mean of Eq. 5, before projection
    lateral: Float[Array, "B E"]
    has_lateral: Bool[Array, " B"]
    reconstruction_loss: Float[Array, ""]
    # For the phrase loss: the current frontal's visible patches, and where in its view each lies.
    patches: Float[Array, "B N E"] | None
    patch_centres: Float[Array, "B 2 N"] | None


def encode_states(network: Network, settings: Settings, part: Batch, key: Array) -> States:
    """Encodes every image that exists in one pass (Eq. 4), and reconstructs the current frontal."""
    count, reconstruct = len(part.place), settings.loss.reconstructs
    study, state = jnp.arange(count), jnp.full(count, FRONTAL)
    shape, size = network.architecture.vit, settings.model.image_size
    target_size = size // shape.patch * shape.target_patch if reconstruct else size

    def tokens_of(views: Views, study: Array, state: Array, side: int) -> tuple[Array, Any]:
        if isinstance(views, StemTokens):
            return views.whole, None
        # The current and the prior image of one view are augmented alike.
        keys = masking.study_keys(key, part.place[study], masking.AUGMENT + state % 2)
        images = crop_and_resize(views.pixels, views.extents, views.boxes[:, :1], side)
        images = _augment(images[:, 0], keys, settings.data.augmentation)
        return network.image.stem(resize(images, size)), images

    tokens, frontal = tokens_of(part.frontal, study, state, target_size)
    if part.other:
        other_state = jnp.maximum(part.other.state, 0)
        others, _ = tokens_of(part.other.views, part.other.study, other_state, size)
        tokens = jnp.concatenate([tokens, others])
        study = jnp.concatenate([study, part.other.study])
        state = jnp.concatenate([state, other_state])

    keys = masking.study_keys(key, part.place[study], state)
    order = masking.patch_order(keys, tokens.shape[1] - 1 - shape.registers)
    visible = masking.keep_visible(tokens, order, settings.loss.image_mask_ratio)
    hidden = network.image.middle(network.in_state(visible, state))
    if reconstruct and part.other:
        # Only the images that are reconstructed need more of the last block than CLS.
        cls, encoded = network.summarise(hidden[:count], all_rows=True)
        cls = jnp.concatenate([cls, network.summarise(hidden[count:])[0]])
    else:
        cls, encoded = network.summarise(hidden, all_rows=reconstruct)

    members = jnp.arange(count)[:, None] == study  # an empty slot is nobody's
    laterals = members & (state == LATERAL)
    mean_cls = jnp.matmul(members / members.sum(1, keepdims=True), cls, precision="highest")
    lateral = network.image_head(cls[laterals.argmax(1)])

    loss = jnp.zeros(())
    if reconstruct:
        predicted = network.decoder(encoded, order[:count])
        masked = order[:count, visible.shape[1] - 1 :, None]
        target = jnp.take_along_axis(pixel_targets(frontal, shape), masked, 1)
        loss = losses.masked_image_loss(predicted, target, jnp.ones(target.shape[:2], bool))
    patches = centres = None
    if part.phrases:
        patches = network.patch_head(network.patch_features(hidden[:count]))
        centres = _centres(settings, part, key, order[:count], patches.shape[1])
    return States(mean_cls, lateral, laterals.any(1), loss, patches, centres)


def _centres(settings: Settings, part: Batch, key: Array, order: Array, visible: int) -> Array:
    """Where the visible patches came from, before the warp."""
    centres = jnp.asarray(patch_centres(math.isqrt(order.shape[1])))
    if settings.loss.image_mask_ratio:
        centres = centres[:, order[:, :visible]].swapaxes(0, 1)
    keys = masking.study_keys(key, part.place, masking.AUGMENT + FRONTAL)
    unwarp = functools.partial(warp_sources, limits=settings.data.augmentation, size=1)
    return jnp.stack(jax.vmap(unwarp)(jnp.broadcast_to(centres, (len(order), 2, visible)), keys), 1)


def encode_crops(
    network: Network, settings: Settings, part: Batch, key: Array
) -> Float[Array, "B R E"]:
    """v_anat of Eq. 9. A crop counts as a current frontal image."""
    views, place = part.frontal, part.place[:, None]
    if isinstance(views, StemTokens):
        assert views.crops is not None
        tokens = views.crops.reshape(-1, *views.crops.shape[2:])
    else:
        boxes, size = views.boxes[:, 1:], settings.model.crop_size
        if settings.data.crop_jitter:
            keys = masking.study_keys(key, place[:, 0], masking.JITTER)
            noise = jax.vmap(lambda key: jax.random.uniform(key, (3, 3), minval=-1))(keys)
            sides = jnp.tile(views.extents[:, None, ::-1], 2)
            boxes = jitter_boxes(boxes / sides, noise, settings.data.crop_jitter) * sides
        crops = crop_and_resize(views.pixels, views.extents, boxes, size)
        # A warp would move the organ out of its box, so only the grey levels vary.
        limits = dataclasses.replace(
            settings.data.augmentation, rotation=0, shear=0, shift=0, scale=0, border=0
        )
        keys = masking.study_keys(key, place, masking.CROP_AUGMENT + jnp.arange(3)).ravel()
        tokens = network.image.stem(_augment(crops.reshape(-1, size, size), keys, limits))
    if settings.loss.crop_mask_ratio:
        keys = masking.study_keys(key, place, masking.CROP_MASK + jnp.arange(3)).ravel()
        order = masking.patch_order(keys, network.architecture.vit.patch_rows(tokens).shape[1])
        tokens = masking.keep_visible(tokens, order, settings.loss.crop_mask_ratio)
    return network.image_head(network.encode_image(tokens)[0]).reshape(len(place), 3, -1)


def _augment(images: Array, keys: Array, limits: Augmentation) -> Array:
    return jax.vmap(lambda image, key: augment(image, key, limits))(images, keys)
