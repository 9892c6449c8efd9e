"""Writes the fixtures of a new format version: python -m tests.promises.make_fixtures FOLDER

Those of a released version stand for users' stored work, and are never written again.
"""

import json
import os
import shutil
import sys
import zlib
from pathlib import Path

import agira_jax
import gdmrg_jax
from agira_jax import prepare
from agira_jax import train as train_agira
from gdmrg_jax import train as train_gdmrg
from tests.agira.tiny import TINY
from tests.gdmrg.tiny import SETTINGS

TRAIN = {"agira": train_agira, "gdmrg": train_gdmrg}
COMMON = {
    "data.path": "data",
    "train.batch_size": 4,
    "train.steps": 4,
    "train.log_every": 1,
    "train.checkpoint_every": 2,
    "train.validate_every": 4,
}
CHANGES = {
    "agira": TINY
    | {
        "model.scratch.width": 8,
        "model.scratch.layers": 1,
        "model.scratch.patch": 4,
        "model.image_size": 16,
        "model.crop_size": 8,
        "train.evaluate": False,
    },
    "gdmrg": SETTINGS | {"decoder.width": 8, "train.final_split": ""},
}


def train(system, workdir, changes):
    flags = [f"--config.{key}={value}" for key, value in changes.items()]
    TRAIN[system].main([f"--config=configs/{system}.py:demo", f"--workdir={workdir}", *flags])


def outputs(system, folder):
    """What the export in a fixture folder says about the first two frontal images."""
    dataset = agira_jax.Dataset.open(folder / "data")
    images = [dataset.pixels(0), dataset.pixels(2)]
    if system == "agira":
        model = agira_jax.load(folder / "agira" / "export")
        return {"numbers": model.similarity(images, ["Left consolidation.", "Clear."]).tolist()}
    results = gdmrg_jax.load(folder / "gdmrg" / "export").generate(images)
    return {
        "numbers": [[f.probability or 0 for f in result.findings.values()] for result in results],
        "texts": [result.text for result in results],
    }


if __name__ == "__main__":
    folder = Path(sys.argv[1]).resolve()
    folder.mkdir()
    os.chdir(folder)
    prepare.main(["phantom", "--out=data", "--size=32", "--patients=10"])
    for system in TRAIN:
        train(system, system, CHANGES[system] | COMMON)
        shutil.rmtree(folder / system / "tensorboard")
    for pattern in ("*.html", "*.png", "*.lock"):
        for path in folder.rglob(pattern):
            path.unlink()
    for path in folder.rglob("commit_success.txt"):  # Orbax notes the absolute path there.
        path.write_text(path.read_text().replace(f"{folder}/", ""))
        listing = path.parents[1] / "checkpoint.json"
        description = json.loads(listing.read_text())
        description["files"][path.name] = zlib.crc32(path.read_bytes())
        listing.write_text(json.dumps(description, indent=2))
    expected = {system: outputs(system, folder) for system in TRAIN}
    (folder / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")
