"""AGIRA's losses as functions of arrays, for use in any JAX code.

Embeddings are normalised inside, and each loss is a float32 scalar mean. Axes: B studies,
R regions, D and E embedding widths, N patches, P values of a patch, V vocabulary, T phrases.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp

if TYPE_CHECKING:
    from collections.abc import Sequence

    from jaxtyping import Array, ArrayLike, Bool, Float, Int

__all__ = [
    "anatomy_loss",
    "hybrid_soft_labels",
    "info_nce_loss",
    "masked_image_loss",
    "masked_language_loss",
    "phrase_patch_loss",
    "soft_contrastive_loss",
]


def hybrid_soft_labels(
    text: Float[Array, "B D"],
    lateral: Float[Array, "B E"] | None,
    *,
    threshold: float = 0.3,
    text_weight: float = 0.5,
    lateral_weight: float = 0.2,
    has_lateral: Bool[Array, " B"] | None = None,
) -> Float[Array, "B B"]:
    """Targets that share a study's mass with studies like it (Eq. 12-14). No gradient flows.

    A study counts as its own neighbour, so rows sum to 1, and a row with no other neighbour
    is one-hot. A study without a lateral view (`has_lateral`, or `lateral=None` for all) is
    nobody's lateral neighbour and keeps that share for itself.

    >>> twins = jnp.ones((2, 4))
    >>> hybrid_soft_labels(twins, None).tolist()
    [[0.75, 0.25], [0.25, 0.75]]
    """
    if min(text_weight, lateral_weight) < 0 or text_weight + lateral_weight > 1 + 1e-9:
        raise ValueError("text_weight and lateral_weight must be at least 0 and sum to at most 1")
    if not threshold < 1:
        raise ValueError(f"threshold must be below 1, not {threshold}")
    identity = jnp.eye(len(text), dtype=jnp.float32)

    def neighbours(features: Array, present: Array | None = None) -> Array:
        _check_shapes(2, len(features) == len(text), text=text, features=features)
        kept = jnp.maximum(_cosines(features, features) - threshold, 0) / (1 - threshold)
        if present is not None:
            kept = jnp.where(jnp.outer(present, present), kept, 0)
        kept = jnp.where(identity, 1, kept)
        return kept / kept.sum(1, keepdims=True)

    by_lateral = identity if lateral is None else neighbours(lateral, has_lateral)
    own_weight = max(0.0, 1 - text_weight - lateral_weight)
    targets = own_weight * identity + text_weight * neighbours(text) + lateral_weight * by_lateral
    return jax.lax.stop_gradient(targets)


def soft_contrastive_loss(
    image: Float[Array, "B D"],
    text: Float[Array, "B D"],
    targets: Float[Array, "B B"],
    *,
    temperature: ArrayLike = 0.07,
) -> Float[Array, ""]:
    """KL divergence of both retrieval directions from the targets (Eq. 7-8).

    Row k of `targets` serves image k and text k alike.

    >>> pairs = jnp.eye(2)
    >>> print(f"{soft_contrastive_loss(pairs, pairs, jnp.eye(2), temperature=1):.4f}")
    0.3133
    """
    _check_shapes(2, image.shape == text.shape, image=image, text=text)
    _check_shapes(2, targets.shape == (len(image), len(image)), image=image, targets=targets)
    logits = _cosines(image, text) / jnp.asarray(temperature, jnp.float32)
    targets = jnp.asarray(targets, jnp.float32)
    log_targets = jnp.log(jnp.where(targets > 0, targets, 1))
    log_predicted = (jax.nn.log_softmax(logits) + jax.nn.log_softmax(logits.T)) / 2
    return jnp.sum(targets * (log_targets - log_predicted), 1).mean()


def info_nce_loss(
    image: Float[Array, "B D"],
    text: Float[Array, "B D"],
    *,
    temperature: ArrayLike = 0.07,
    text_ids: Int[Array, " B"] | None = None,
) -> Float[Array, ""]:
    """Symmetric InfoNCE (Eq. 10). Pairs with equal `text_ids` are not each other's negatives.

    >>> twins = jnp.ones((2, 4))
    >>> print(f"{info_nce_loss(twins, twins):.4f}")  # log 2: they cannot be told apart
    0.6931
    """
    _check_shapes(2, image.shape == text.shape, image=image, text=text)
    logits = _cosines(image, text) / jnp.asarray(temperature, jnp.float32)
    if text_ids is not None:
        twins = (text_ids[:, None] == text_ids) & ~jnp.eye(len(logits), dtype=bool)
        logits = jnp.where(twins, -1e30, logits)
    return -jnp.diag(jax.nn.log_softmax(logits, 1) + jax.nn.log_softmax(logits, 0)).mean() / 2


def anatomy_loss(
    image: Float[Array, "B R D"],
    text: Float[Array, "B R D"],
    *,
    temperature: ArrayLike = 0.07,
    weights: Sequence[float] | Float[Array, " R"] | None = None,
    text_ids: Int[Array, "B R"] | None = None,
) -> Float[Array, ""]:
    """The weighted mean of each region's InfoNCE (Eq. 11).

    >>> crops = jnp.ones((4, 3, 8))
    >>> print(f"{anatomy_loss(crops, crops, weights=(1, 1, 2)):.4f}")  # log 4 in each region
    1.3863
    """
    _check_shapes(3, image.shape == text.shape, image=image, text=text)

    def one_region(image: Array, text: Array, ids: Array | None) -> Array:
        return info_nce_loss(image, text, temperature=temperature, text_ids=ids)

    each = jax.vmap(one_region, in_axes=1)(image, text, text_ids)
    return jnp.average(each, weights=None if weights is None else jnp.asarray(weights, jnp.float32))


def masked_image_loss(
    predicted: Float[Array, "B N P"], target: Float[Array, "B N P"], mask: Bool[Array, "B N"]
) -> Float[Array, ""]:
    """Mean squared error over the patches where `mask` is True (Eq. 15); 0 if there are none.

    >>> target = jnp.array([[[2.0], [9.0]]])
    >>> float(masked_image_loss(0 * target, target, jnp.array([[True, False]])))
    4.0
    """
    agree = predicted.shape == target.shape and mask.shape == target.shape[:-1]
    _check_shapes(None, agree, predicted=predicted, target=target, mask=mask)
    error = jnp.asarray(predicted, jnp.float32) - jnp.asarray(target, jnp.float32)
    return _masked_mean(jnp.mean(error**2, -1), mask)


def masked_language_loss(
    logits: Float[Array, "*tokens V"], tokens: Int[Array, " *tokens"], mask: Bool[Array, " *tokens"]
) -> Float[Array, ""]:
    """Cross-entropy where `mask` is True (Eq. 16, as a mean); 0 if no token is masked.

    >>> tokens, mask = jnp.array([3, 7]), jnp.array([True, False])
    >>> print(f"{masked_language_loss(jnp.zeros((2, 10)), tokens, mask):.4f}")  # log 10
    2.3026
    """
    agree = logits.shape[:-1] == tokens.shape == mask.shape
    _check_shapes(None, agree, logits=logits, tokens=tokens, mask=mask)
    logits = jnp.asarray(logits, jnp.float32)
    right = jnp.take_along_axis(logits, jnp.where(mask, tokens, 0)[..., None], -1)[..., 0]
    return _masked_mean(jax.nn.logsumexp(logits, -1) - right, mask)


def phrase_patch_loss(
    patches: Float[Array, "B N D"],
    phrases: Float[Array, "T D"],
    targets: Int[Array, "B T"],
    *,
    temperature: ArrayLike = 0.1,
    bias: ArrayLike = 0.0,
    log_prior: Float[Array, "B T N"] | None = None,
) -> Float[Array, ""]:
    """Binary cross-entropy of each phrase on each image, pooled over its patches. Ours.

    A patch's logit is its cosine with the phrase over `temperature`, plus the phrase's `bias`. An
    image's logit is the logarithm of the mean of their exponentials, weighted by the prior: one
    patch can make a phrase true, and all must look wrong to make it false. A target is 1 where the
    report states the phrase, 0 where it denies or omits it, and -1 to leave that pair out.

    >>> patches, phrase = jnp.eye(2)[None], jnp.array([[1.0, 0.0]])
    >>> print(f"{phrase_patch_loss(patches, phrase, jnp.array([[0]]), temperature=1):.4f}")
    1.0505
    """
    fits = patches.ndim == 3 and targets.shape == (len(patches), len(phrases))
    fits = fits and patches.shape[2:] == phrases.shape[1:]
    _check_shapes(None, fits, patches=patches, phrases=phrases, targets=targets)
    cosines = jax.vmap(_cosines, (None, 0))(phrases, patches)
    prior = jnp.zeros(cosines.shape) if log_prior is None else jnp.asarray(log_prior, jnp.float32)
    _check_shapes(3, prior.shape == cosines.shape, log_prior=prior, cosines=cosines)
    each = cosines / jnp.asarray(temperature, jnp.float32) + prior
    logits = jax.nn.logsumexp(each, -1) - jax.nn.logsumexp(prior, -1) + bias
    return _masked_mean(jax.nn.softplus(jnp.where(targets == 1, -logits, logits)), targets >= 0)


def _cosines(left: Array, right: Array) -> Array:
    def unit(x: Array) -> Array:
        x = jnp.asarray(x, jnp.float32)
        squared = jnp.sum(x**2, -1, keepdims=True)
        return x * jax.lax.rsqrt(jnp.where(squared > 1e-24, squared, 1))

    # A GPU would otherwise round to TF32, which the temperature magnifies.
    return jnp.matmul(unit(left), unit(right).T, precision="highest")


def _masked_mean(values: Array, mask: Array) -> Array:
    return jnp.where(mask, values, 0).sum() / jnp.maximum(jnp.count_nonzero(mask), 1)


def _check_shapes(axes: int | None, agree: bool, **arrays: Array) -> None:
    """Refuses shapes that would broadcast into a plausible but wrong number."""
    if not agree or any(axes not in (None, array.ndim) for array in arrays.values()):
        shapes = ", ".join(f"{name} {array.shape}" for name, array in arrays.items())
        raise ValueError(f"shapes do not fit together: {shapes}")
