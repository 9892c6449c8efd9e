"""The dual-stream classifier. It is small, so it always computes in float32."""

import math
from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from agira_jax.core.nn.dropout import dropout
from agira_jax.core.nn.layers import Dense, LayerNorm
from gdmrg_jax.data.study import INPUTS, Study
from gdmrg_jax.labeler import LABELS, STATES
from gdmrg_jax.labeler.sides import SIDES
from gdmrg_jax.model.encoder import adaptive_pool
from gdmrg_jax.model.graph import Edges
from gdmrg_jax.model.tki import Tki
from gdmrg_jax.settings import ClassifierSettings, GraphSettings

# PyTorch's default for a linear layer.
_LINEAR = nn.initializers.variance_scaling(1 / 3, "fan_in", "uniform")
_WORD_GAIN, _SHARPNESS = 4.0, 2.0


class Diagnosis(NamedTuple):
    """What the two streams make of each image."""

    state_logits: Float[Array, "B C 4"]  # the main stream
    logits: Float[Array, "B C"]  # the auxiliary stream: is the label positive?
    condition: Float[Array, "B E"]  # f_cond, DGSA's query
    side_logits: Float[Array, "B C 4"] | None = None


class Dse(nn.Module):
    """DSE: x = v + v * sigmoid(W2 relu(W1 v)), where v projects the pooled features."""

    config: ClassifierSettings

    @nn.compact
    def __call__(
        self, pooled: Float[Array, "B D"], more: Array | float = 0.0
    ) -> Float[Array, "B E"]:
        width = self.config.width
        v = Dense(width, kernel_init=_LINEAR, name="projection")(pooled) + more
        if not self.config.dse:
            return v
        squeezed = nn.relu(Dense(max(1, width // self.config.reduction), name="squeeze")(v))
        return v + v * nn.sigmoid(Dense(width, name="excite")(squeezed))


class Classifier(nn.Module):
    """DSE, then the graph-tied main stream beside the auxiliary stream."""

    config: ClassifierSettings
    graph: GraphSettings
    edges: Edges
    embedding_width: int
    labels: int = len(LABELS)
    sides: bool = False
    vocabulary: int = 0  # of the indication

    @nn.compact
    def __call__(
        self, patches: Float[Array, "B G G D"], train: bool, study: Study | None = None
    ) -> Diagnosis:
        config = self.config
        pooled = self._pooled(patches, config.regions, train, "standardise")
        more = self._from_study(study, train) if study else 0.0
        if config.peaks:
            more += self._peaks(patches, train)
        x = Dse(config, name="dse")(pooled, more)

        shape = (self.labels, len(STATES))
        if self.graph.enabled:
            sizes = self.embedding_width, config.width, self.labels
            weights = Tki(self.graph, self.edges, *sizes, name="tki")(train)
        else:
            weights = self.param("weights", nn.initializers.normal(0.02), (*shape, config.width))
        bias = self.param("bias", nn.initializers.zeros, shape)
        state_logits = jnp.einsum("be,cse->bcs", x, weights) + bias

        hidden = LayerNorm(1e-5, jnp.float32, name="norm")(Dense(config.width, name="hidden")(x))
        condition = dropout(self, nn.relu(hidden), config.dropout, train)
        # The bias starts at 0, not at the prior: T-ASL gives no gradient below its truncation.
        logits = Dense(self.labels, kernel_init=_LINEAR, name="auxiliary")(condition)
        sides = None
        if self.sides:
            quarters = self._pooled(patches, 2, train, "standardise_sides")
            sides = Dense(self.labels * len(SIDES), kernel_init=_LINEAR, name="sides")(quarters)
            sides = sides.reshape(x.shape[0], self.labels, len(SIDES))
        return Diagnosis(state_logits, logits, condition, sides)

    def _pooled(
        self, patches: Array, regions: int, train: bool, name: str, counted: Array | None = None
    ) -> Float[Array, "B _"]:
        pooled = adaptive_pool(patches.astype(jnp.float32), regions).reshape(patches.shape[0], -1)
        if self.config.standardise:
            norm = nn.BatchNorm(
                not train, momentum=0.98, use_bias=False, use_scale=False, name=name
            )
            pooled = norm(pooled, mask=counted)
        return dropout(self, pooled, self.config.input_dropout, train)

    def _peaks(self, patches: Float[Array, "B G G D"], train: bool) -> Float[Array, "B E"]:
        """Each of v's entries, as high as the patch that shows it most."""
        flat = patches.reshape(patches.shape[0], -1, patches.shape[3]).astype(jnp.float32)
        flat = nn.BatchNorm(not train, momentum=0.98, name="standardise_peaks")(flat)
        each = Dense(self.config.width, kernel_init=_LINEAR, name="peaks")(flat)
        pooled = nn.logsumexp(_SHARPNESS * each, 1) - math.log(flat.shape[1])
        return nn.BatchNorm(not train, momentum=0.98, name="peaks_norm")(pooled)

    def _from_study(self, study: Study, train: bool) -> Float[Array, "B E"]:
        """What the lateral and the indication add to v. The prior speaks through the prompt."""
        width, zeros = self.config.width, nn.initializers.zeros
        shown = dict(zip(INPUTS, jnp.asarray(study.shown).T[..., None], strict=True))
        more = jnp.zeros((study.shown.shape[0], width))
        if study.lateral is not None:
            counted = shown["lateral"] | ~shown["lateral"].any()
            regions = self.config.regions
            pooled = self._pooled(study.lateral, regions, train, "standardise_lateral", counted)
            more += shown["lateral"] * Dense(width, kernel_init=zeros, name="lateral")(pooled)
        if study.indication is not None:
            words = jnp.asarray(self.param("indication", zeros, (self.vocabulary, width)))
            real = (study.indication >= 0) & shown["indication"]
            # A word is rare beside an image's features, so it needs larger steps to count at all.
            more += _WORD_GAIN * (words[study.indication] * real[..., None]).sum(1)
        return more
