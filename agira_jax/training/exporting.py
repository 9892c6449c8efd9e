"""Writes AGIRA's export."""

import dataclasses
import os
from pathlib import Path
from typing import Any

from agira_jax.core.console import say
from agira_jax.core.dataset.folder import Dataset
from agira_jax.core.exports.folder import check_destination, write_export
from agira_jax.core.exports.model_card import ModelCard, Provenance
from agira_jax.core.weights.hub import without_paths
from agira_jax.inference import Model
from agira_jax.portable import embeddings_file, stablehlo_files
from agira_jax.settings import ModelSettings
from agira_jax.trained import Trained
from agira_jax.training import alta

_USAGE = """import agira_jax

model = agira_jax.load("path/to/this/folder")
print(model.zero_shot(["chest.png"], ["cardiomegaly", "pleural effusion"]))"""

_LIMITS = (
    "It takes one frontal radiograph, and places the three crops by coordinate priors.",
    "Zero-shot probabilities rank images. They are not calibrated, and depend on the wording.",
    "It has only been checked on the data named above.",
)


def write_trained(
    trained: Trained,
    out: Path,
    provenance: Provenance,
    *,
    licence: str = "",
    stablehlo: bool = False,
    embeddings: str | None = None,
    overwrite: bool = False,
) -> Path:
    """Writes an export. `embeddings` is a data set folder, whose embeddings are added."""
    weights = trained.weights
    sources = ("model.image_weights", "model.text_weights", "model.segmenter")
    settings = without_paths(trained.settings, sources)
    config: dict[str, Any] = {
        "settings": dataclasses.asdict(settings),
        "architecture": dataclasses.asdict(weights.architecture),
        "crop_priors": dict(trained.crop_priors),
        "stored_size": trained.stored_size,
        "calibrations": {name: each._asdict() for name, each in trained.calibrations.items()},
        "stem_hashes": sorted(trained.stem_hashes),
    }
    card = ModelCard(
        title=f"AGIRA ({settings.preset})",
        summary="Embeds chest radiographs and reports, for zero-shot classification and retrieval.",
        usage=_USAGE,
        data=provenance.data,
        metrics=provenance.metrics,
        limits=_LIMITS,
        license=licence,
    )
    files = weights.tokenizer.files()
    if trained.segmenter:
        config["segmenter"], files = trained.segmenter.config, files | trained.segmenter.files()
    if embeddings:
        files["embeddings.npz"] = embeddings_file(Model(trained), Dataset.open(embeddings))
    if stablehlo:
        files |= stablehlo_files(trained)
    return write_export(out, "agira", weights.params, config, files, card, overwrite)


def export_alta(
    file: str, out: str | os.PathLike[str], text_model: str | None = None, **options: Any
) -> Path:
    """Converts ALTA's public checkpoint, which gives zero-shot answers without any training."""
    folder = check_destination(out, options.get("overwrite", False))
    trained = alta.read_alta(file, text_model or ModelSettings.text_weights)
    say(alta.LICENCE)
    return write_trained(
        trained, folder, Provenance(alta.DATA, {}), licence=alta.LICENCE, **options
    )
