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
from agira_jax.portable import embeddings_file, onnx_files, stablehlo_files
from agira_jax.settings import ModelSettings
from agira_jax.trained import Trained
from agira_jax.training import alta

_USAGE = """import agira_jax

model = agira_jax.load("path/to/this/folder")
print(model.zero_shot(["chest.png"], ["cardiomegaly", "pleural effusion"]))"""

_LIMITS = (
    "It takes one frontal radiograph of an adult.",
    "Zero-shot scores rank images, and depend on the wording. A calibrated probability or a "
    "threshold holds only where the finding is as common as in the validation split.",
    "It has only been checked on the data named above.",
)


def write_trained(
    trained: Trained,
    out: Path,
    provenance: Provenance,
    *,
    licence: str = "",
    stablehlo: bool = False,
    onnx: bool = False,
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
        "cohort": trained.cohort,
    }
    card = ModelCard(
        title=f"AGIRA ({settings.preset})",
        summary="Embeds chest radiographs and reports, for zero-shot classification and retrieval.",
        usage=_USAGE + '\nprint(model.labels, model.classify(["chest.png"]))' * bool(trained.head),
        data=f"{provenance.data} {trained.cohort}".strip(),
        scores=provenance.scores,
        backbones=(settings.model.image_weights, settings.model.text_weights),
        task="image-classification" if trained.head else "zero-shot-image-classification",
        limits=_LIMITS,
        license=licence,
    )
    files = weights.tokenizer.files()
    if trained.segmenter:
        config["segmenter"], files = trained.segmenter.config, files | trained.segmenter.files()
    params = weights.params
    if trained.head:
        config["labels"], params = (
            trained.head.labels,
            params | {"labels": trained.head.weights._asdict()},
        )
    if embeddings:
        files["embeddings.npz"] = embeddings_file(Model(trained), Dataset.open(embeddings))
    if stablehlo:
        files |= stablehlo_files(trained)
    if onnx:
        files |= onnx_files(trained)
    return write_export(out, "agira", params, config, files, card, overwrite)


def export_alta(
    file: str, out: str | os.PathLike[str], text_model: str | None = None, **options: Any
) -> Path:
    """Converts ALTA's public checkpoint, which gives zero-shot answers without any training."""
    folder = check_destination(out, options.get("overwrite", False))
    trained = alta.read_alta(file, text_model or ModelSettings.text_weights)
    say(alta.LICENCE)
    return write_trained(trained, folder, Provenance(alta.DATA), licence=alta.LICENCE, **options)
