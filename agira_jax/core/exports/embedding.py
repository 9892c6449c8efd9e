"""Features of image files, or of a data set's frontal images, in one .npz file."""

import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from agira_jax.core.console import warn
from agira_jax.core.dataset.folder import Dataset
from agira_jax.core.errors import UserError
from agira_jax.core.exports.arrays import Arrays, write_rows
from agira_jax.core.images.reading import ImageError, find_images


class Embedder(NamedTuple):
    """A model, as `write_embeddings` uses it."""

    identity: str  # changes with all that its features depend on
    read: Callable[[Path], np.ndarray]
    images: Callable[[list[np.ndarray]], Arrays]
    reports: Callable[[list[str]], Arrays] | None = None


def write_embeddings(
    embedder: Embedder,
    source: Dataset | Sequence[str],
    out: Path,
    more: Arrays,
    overwrite: bool = False,
) -> tuple[int, int]:
    """Returns how many images it embedded, and how many it could not read. `more` is added."""
    if out.is_dir() or out.suffix != ".npz":
        raise UserError(f"--out names the file to write, such as {out.with_suffix('.npz')}")
    if out.exists() and not overwrite:
        raise UserError(f"{out} exists already; name another file, or pass --overwrite")
    if isinstance(source, Dataset):
        table = source.manifest[source.manifest["view"] == "frontal"]
        if table.empty:
            raise UserError(f"{source.path} has no frontal image")
        names, inputs = table["image"].to_numpy(str), [source.fingerprint]
    else:
        files = find_images(source)
        names = np.array(list(map(str, files)), str)
        inputs = [f"{file.resolve()} {file.stat().st_mtime_ns}" for file in files]

    def compute(items: range) -> Arrays:
        pixels, arrays = {}, {}
        for item in items:
            try:
                if isinstance(source, Dataset):
                    pixels[item] = source.pixels(table.index[item])
                else:
                    pixels[item] = embedder.read(files[item])
            except ImageError as error:
                warn(str(error))
        if pixels:
            arrays = dict(embedder.images(list(pixels.values())))
        if isinstance(source, Dataset) and embedder.reports:
            arrays |= embedder.reports(table["report"].iloc[items].tolist())
        return {"items": np.array(list(pixels), np.int64), **arrays}

    kept: list[int] = []

    def finish(items: np.ndarray) -> Arrays:
        if len(names) and not len(items):
            raise UserError("none of the images could be read")
        kept.extend(items)
        ids = ("patient", "study", "split") if isinstance(source, Dataset) else ()
        about = {"images": names[items], "unreadable": np.delete(names, items)}
        return about | {name: table[name].to_numpy(str) for name in ids} | dict(more)

    identity = hashlib.sha256(repr([embedder.identity, inputs]).encode()).hexdigest()
    write_rows(out, identity, len(names), compute, finish)
    return len(kept), len(names) - len(kept)
