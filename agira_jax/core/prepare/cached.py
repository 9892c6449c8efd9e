"""Data sets that a command prepares for itself, and keeps in the cache."""

import hashlib
from pathlib import Path

import filelock

import agira_jax
from agira_jax.core.cache import cache_directory
from agira_jax.core.dataset.folder import Dataset
from agira_jax.core.prepare.run import prepare


def demo_dataset(patients: int, size: int, whole_study: bool = False) -> Dataset:
    """A data set of phantoms that depends only on its arguments."""
    name = f"{agira_jax.__version__}-{patients}-{size}" + "-whole" * whole_study
    folder = cache_directory() / "phantoms" / name
    folder.parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(f"{folder}.generating"):
        if (folder / "summary.json").is_file():
            return Dataset.open(folder)
        return prepare(
            "phantom", None, folder, size=size, patients=patients, whole_study=whole_study
        )


def table_dataset(table: Path) -> Dataset:
    """A user's table, prepared with the default options."""
    name = hashlib.sha256(bytes(table.resolve())).hexdigest()[:16]
    return prepare("table", table, cache_directory() / "tables" / name, overwrite=True)
