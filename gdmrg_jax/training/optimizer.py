"""AdamW with a learning rate for each group of modules, and reduce-on-plateau over them all."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int

from agira_jax.core.training.task import Tree
from gdmrg_jax.settings import OptimizerSettings


class RateState(NamedTuple):
    """The last part of the optimizer's state, so that checkpoints hold the plateau too."""

    step: Int[Array, ""]
    plateau: Any


def group_of(path: tuple[str, ...]) -> str:
    """The group of a parameter. Cross-attention is new, so it learns with DGSA."""
    return "fusion" if {"cross", "cross_norm", "context", "marks"} & set(path) else path[0]


def learning_rates(
    step: Int[Array, ""], config: OptimizerSettings, joint_start: int, steps: int
) -> dict[str, Float[Array, ""]]:
    """Each group's rate before the plateau's factor. The text side waits for the joint stage."""

    def ramp(start: int, stop: int) -> Array:
        length = max(1, min(config.ramp_steps, (stop - start) // 10))
        return jnp.clip((step - start + 1) / length, 0, 1)

    fall = optax.cosine_decay_schedule(1.0, steps, config.final_scale)(step)
    image, text = ramp(0, joint_start or steps) * fall, ramp(joint_start, steps) * fall
    classifier = jnp.where(step < joint_start, config.classifier_rate, config.joint_classifier_rate)
    return {
        "encoder": config.encoder_rate * image,
        "classifier": classifier * image,
        "fusion": config.fusion_rate * text,
        "decoder": config.decoder_rate * text,
    }


def logged_rate(
    config: OptimizerSettings, joint_start: int, steps: int, step: int, state: Tree
) -> Array:
    """The classifier's rate in the warm-up, and then the decoder's."""
    rates = learning_rates(jnp.int32(step), config, joint_start, steps)
    return rates["classifier" if step < joint_start else "decoder"] * state[-1].plateau.scale


def make_optimizer(
    config: OptimizerSettings, joint_start: int, steps: int
) -> optax.GradientTransformation:
    """Clips by value, as PromptMRG does, and decays only matrices and kernels."""

    def start(params: Tree) -> RateState:
        return RateState(jnp.zeros((), jnp.int32), _plateau(config).init(jnp.zeros(())))

    def scale(updates: Tree, state: RateState, params: Tree = None) -> tuple[Tree, RateState]:
        rates = learning_rates(state.step, config, joint_start, steps)

        def change(path: Any, update: Array, weights: Array) -> Array:
            group = group_of(tuple(part.key for part in path))
            decay = config.classifier_decay if group == "classifier" else config.weight_decay
            decayed = update + decay * weights if weights.ndim > 1 else update
            return -rates[group] * state.plateau.scale * decayed

        return jax.tree.map_with_path(change, updates, params), state._replace(step=state.step + 1)

    return optax.chain(
        optax.clip(config.clip_value),
        _adam(joint_start),
        optax.GradientTransformation(start, scale),  # type: ignore[arg-type]
    )


def observe_loss(state: Tree, loss: float, config: OptimizerSettings) -> tuple[Tree, float]:
    """The optimizer's state after a validation loss, and the factor now on every rate."""
    *others, rates = state
    _, plateau = _plateau(config).update({}, rates.plateau, value=jnp.float32(loss))
    return (*others, rates._replace(plateau=plateau)), float(plateau.scale)


def _adam(joint_start: int) -> optax.GradientTransformation:
    """Adam, whose bias correction counts from the step at which each group starts to learn.

    The text side has no gradient in the warm-up. Counted from step 0, its correction would be
    spent by the joint stage, and its first steps up to 6.5 times too large.
    """
    adam = optax.scale_by_adam()

    def update(gradients: Tree, state: Any, params: Tree = None) -> tuple[Tree, Any]:
        updates, mu, nu = {}, {}, {}
        for name in gradients:
            waited = 0 if name in ("encoder", "classifier") else joint_start
            own = state._replace(
                count=jnp.maximum(state.count - waited, 0), mu=state.mu[name], nu=state.nu[name]
            )
            updates[name], (_, mu[name], nu[name]) = adam.update(gradients[name], own)
        return updates, state._replace(count=state.count + 1, mu=mu, nu=nu)

    return optax.GradientTransformation(adam.init, update)  # type: ignore[arg-type]


def _plateau(config: OptimizerSettings) -> Any:
    # Optax wants a factor below 1. A floor of 1 is how `plateau_factor=1` turns this off.
    off = config.plateau_factor == 1
    return optax.contrib.reduce_on_plateau(
        factor=0.5 if off else config.plateau_factor,
        patience=config.plateau_patience,
        min_scale=float(off),
    )
