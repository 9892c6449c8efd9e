"""Answers for image files, one record each, where one bad file does not lose the others."""

import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from agira_jax.core.anatomy.segmenter import load_segmenter
from agira_jax.core.console import say, warn
from agira_jax.core.images.reading import ImageError

Record = dict[str, Any]


def read_in_chunks(
    files: Sequence[Path], read: Callable[[Path], np.ndarray], size: int
) -> Iterator[tuple[dict[int, Record], dict[int, np.ndarray]]]:
    """Each chunk's records, with `image` and perhaps `error`, and its pixels, by file number."""
    for start in range(0, len(files), size):
        records, images = {}, {}
        for number, file in enumerate(files[start : start + size], start):
            records[number] = {"image": str(file)}
            try:
                images[number] = read(file)
            except ImageError as error:
                warn(str(error))
                records[number]["error"] = str(error)
        yield records, images
        if len(files) > size:
            say(f"{start + len(records):,} of {len(files):,} images")


def read_and_check(
    files: Sequence[Path], read: Callable[[Path], np.ndarray], size: int, strict: bool
) -> Iterator[tuple[dict[int, Record], dict[int, np.ndarray]]]:
    """The same, with each image's `warnings`. With `strict`, any warning is an `error`."""
    for records, images in read_in_chunks(files, read, size):
        readings = list(load_segmenter().read(images.values()))
        for number, reading in zip(list(images), readings, strict=True):
            records[number]["warnings"] = reading.warnings
            if strict and reading.warnings:
                records[number]["error"] = refusal(files[number], reading.warnings)
                warn(records[number]["error"])
                del images[number]
        yield records, images


def refusal(image: object, warnings: Sequence[str]) -> str:
    """Why `--strict` gives no answer."""
    return f"--strict refuses {image}: {'; '.join(warnings)}"


def slug(name: str) -> str:
    """A name as part of a file's. File systems limit its bytes, not its characters."""
    return re.sub(r"\W+", "_", name).encode()[:80].decode(errors="ignore")


def conclude(
    records: Sequence[Record], caveat: str = "The probabilities are not calibrated."
) -> int:
    """Ends a command. Its status is 1 if any image got no answer."""
    say(f"Research software, not for diagnosis. {caveat}")
    return int(any("error" in record for record in records))
