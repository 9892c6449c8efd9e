"""The statistics by which each projection head standardises its input.

A frozen encoder gives nearly the same vector for every radiograph, and for every report. Without
this, a short run spends most of its steps learning to subtract that vector.
"""

import jax
import jax.numpy as jnp
import numpy as np

from agira_jax.core.weights.mapping import Tree, overlay
from agira_jax.data.batch import PackedTexts, Views
from agira_jax.data.packing import fill, place
from agira_jax.data.phrases import PhraseTable
from agira_jax.data.texts import ReportTable
from agira_jax.data.views import ViewSource
from agira_jax.model.network import Network
from agira_jax.settings import Settings

_STUDIES = 128


def standardise_heads(
    network: Network,
    params: Tree,
    settings: Settings,
    frontal_rows: np.ndarray,
    views: ViewSource,
    reports: ReportTable,
    phrases: PhraseTable | None,
) -> Tree:
    """`params` with each head's centre and spread measured on a sample of the training studies."""
    generator, crops = np.random.default_rng(settings.seed), bool(settings.loss.anatomy_weight)
    studies = generator.permutation(len(frontal_rows))[:_STUDIES]
    texts = []
    for study in studies:
        report, fragments = reports.draw(study, generator, False, settings.data.sentence_dropout)
        texts += [report, *fragments] if crops else [report]
    count = len(texts)
    if phrases:
        texts += [
            phrases.tokens(p, reports.length) for p in phrases.draw(studies, _STUDIES, generator)
        ]
    starts, rows = place([len(text) for text in texts], reports.length)

    @jax.jit
    def measure(params: Tree, images: Views, packed: PackedTexts) -> Tree:
        bound, (tokens, positions, segments) = network.bind({"params": params}), packed
        flat = [x.reshape(-1, *x.shape[-2:]) for x in images if x is not None]
        summaries = [bound.encode_image(x)[0] for x in flat]
        mask, select = segments[:, :, None] == segments[:, None], jnp.array(starts)
        cls, _ = bound.text(tokens, mask, positions=positions, select=select)
        inputs = {"image_head": jnp.concatenate(summaries), "text_head": cls[:count]}
        if phrases:
            patches = bound.patch_features(bound.image.middle(bound.in_state(flat[0])))
            inputs |= {
                "patch_head": patches.reshape(-1, patches.shape[2]),
                "phrase_head": cls[count:],
            }
        inputs = {head: x.astype(jnp.float32) for head, x in inputs.items()}
        return {
            head: {"centre": x.mean(0), "spread": x.std(0) + 1e-3} for head, x in inputs.items()
        }

    images = views.read(frontal_rows[studies], crops)
    measured = measure(params, images, fill(texts, starts, rows, reports.length))
    return overlay(params, jax.device_get(measured), "the measured statistics")
