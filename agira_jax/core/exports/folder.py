"""The export folder: weights, config, tokenizer and model card. It needs nothing else to load."""

import dataclasses
import hashlib
import json
import os
import shutil
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from agira_jax.core.errors import UserError
from agira_jax.core.exports.model_card import CARD, ModelCard
from agira_jax.core.storage import checksum, publish, read_description, write_description
from agira_jax.core.trees import named_leaves, nest
from agira_jax.core.weights.checkpoints import read_checkpoint
from agira_jax.core.weights.hub import download, is_hub_name

_CONFIG, _WEIGHTS = "config.json", "model.safetensors"


@dataclasses.dataclass(frozen=True)
class Export:
    """A loaded export. `fingerprint` changes with its weights, config or other files."""

    folder: Path
    params: dict[str, Any]
    config: dict[str, Any]
    fingerprint: str


def check_destination(out: str | os.PathLike[str], overwrite: bool = False) -> Path:
    """Refuses a place where an export would destroy something, before any work is done."""
    folder = Path(out).expanduser().resolve()
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        if read_description(folder / _CONFIG).get("kind") != "export":
            raise UserError(f"{folder} exists and is not an export. Name a new or empty folder.")
        if not overwrite:
            raise UserError(f"{folder} already holds an export. Name another, or pass --overwrite.")
    return folder


def write_export(
    out: str | os.PathLike[str],
    system: str,
    params: Any,
    config: Mapping[str, Any],
    files: Mapping[str, bytes],
    card: ModelCard,
    overwrite: bool = False,
) -> Path:
    """Writes an export, which appears whole or not at all."""
    if reserved := files.keys() & {_CONFIG, _WEIGHTS, CARD}:
        raise ValueError(f"{sorted(reserved)} are the export's own files")
    folder = check_destination(out, overwrite)
    tensors = {name: _stored(leaf) for name, leaf in named_leaves(params).items()}
    description = {
        "kind": "export",
        "system": system,
        "checksum": checksum(tensors),
        "files": {name: zlib.crc32(content) for name, content in files.items()},
        "config": config,
    }
    partial = folder.with_name(f".{folder.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    try:
        partial.mkdir(parents=True)
        write_description(partial / _CONFIG, description)
        safetensors.numpy.save_file(tensors, partial / _WEIGHTS)
        shutil.copymode(partial / _CONFIG, partial / _WEIGHTS)  # safetensors makes it private.
        for name, content in {**files, CARD: card.markdown(system, config).encode()}.items():
            (partial / name).write_bytes(content)
        _put_in_place(partial, folder)
    except (OSError, safetensors.SafetensorError) as error:
        raise UserError(
            f"cannot write the export {folder}: {error}. Free some space, or name another folder."
        ) from error
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    return folder


def read_export(folder_or_name: str | os.PathLike[str], system: str) -> Export:
    """Loads an export from its folder, from its run's folder, or by its name on the Hub."""
    folder = _find(folder_or_name)
    description = read_description(folder / _CONFIG)
    if description.get("kind") == "run":
        if not (folder / "export").is_dir():
            command = f"python -m {description['system']}_jax.export --workdir={folder} --out=DIR"
            advice = f"Export a checkpoint with: {command}"
            if description["system"] == "segmenter":
                advice = "The command that began it resumes it."
            raise UserError(f"{folder} is a run that has not finished. {advice}")
        return read_export(folder / "export", system)
    if not _is_export(description):
        raise UserError(f"{folder} is not an export. Give the `export` folder of a finished run.")
    if description["system"] != system:
        raise UserError(f"{folder} is an export of {description['system']}, not of {system}.")
    tensors = read_checkpoint(folder / _WEIGHTS)
    damaged = [_WEIGHTS] if checksum(tensors) != description["checksum"] else []
    for name, expected in description["files"].items():
        if not (folder / name).is_file() or zlib.crc32((folder / name).read_bytes()) != expected:
            damaged.append(name)
    if damaged:
        raise UserError(f"{folder / damaged[0]} is missing or damaged. Copy or export it again.")
    fingerprint = hashlib.sha256(json.dumps(description, sort_keys=True).encode()).hexdigest()
    return Export(folder, nest(tensors), description["config"], fingerprint[:16])


def describe_export(folder_or_name: str | os.PathLike[str]) -> dict[str, Any]:
    """An export's config.json, without its weights, or {} for a folder that is none."""
    folder = _find(folder_or_name)
    found = (read_description(place / _CONFIG) for place in (folder, folder / "export"))
    return next(filter(_is_export, found), {})


def _stored(leaf: Any) -> np.ndarray:
    # safetensors writes an array's memory as it lies, whatever its strides.
    array = np.asarray(leaf, order="C")
    return array.astype(np.float32) if array.dtype.name in ("float16", "bfloat16") else array


def _is_export(description: Mapping[str, Any]) -> bool:
    files = description.get("files")
    return (
        description.get("kind") == "export"
        and description.keys() >= {"system", "checksum", "config"}
        and isinstance(files, dict)
        and all(Path(name).name == name for name in files)
    )


def _put_in_place(partial: Path, folder: Path) -> None:
    if not folder.exists():
        publish(partial, folder)
        return
    own = {_CONFIG, _WEIGHTS, CARD, *read_description(folder / _CONFIG).get("files", ())}
    earlier = folder.rename(folder.with_name(f"{folder.name}.replaced-{os.getpid()}"))
    try:
        publish(partial, folder)
    finally:
        if not folder.exists():
            earlier.rename(folder)
    # What the user put beside the earlier export stays.
    for path in list(earlier.iterdir()):
        if path.name not in own and not (folder / path.name).exists():
            path.rename(folder / path.name)
    shutil.rmtree(earlier)


def _find(folder_or_name: str | os.PathLike[str]) -> Path:
    path = Path(folder_or_name).expanduser()
    if path.exists():
        return path
    # "runs/first" has the form of a Hub name, but beside a folder "runs" it is a mistyped path.
    if not is_hub_name(folder_or_name) or path.parent.is_dir():
        raise UserError(
            f"there is no export at {path}. Give the `export` folder of a finished run."
        )
    name = str(folder_or_name)
    folder = download(name, _CONFIG)
    if not _is_export(description := read_description(folder / _CONFIG)):
        raise UserError(f"{name} is not a folder, nor an agira-jax export on the Hub.")
    # The commit that the config came from, in case the repository has moved on since.
    return download(f"{name.partition('@')[0]}@{folder.name}", _WEIGHTS, *description["files"])
