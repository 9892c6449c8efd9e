"""The films that a page can ask for: uploads, which are only ever in memory, and a data set's."""

import collections
import dataclasses
import functools
import io
import math
import secrets
import tempfile
import threading
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from agira_jax.core.anatomy.images import Anatomy
from agira_jax.core.anatomy.segmenter import load_segmenter
from agira_jax.core.dataset.folder import Dataset
from agira_jax.core.errors import UserError
from agira_jax.core.files.limits import MAX_PIXELS
from agira_jax.core.images.masks import tight_box
from agira_jax.core.images.reading import ImageError, stored_pixels
from agira_jax.core.pages.pictures import outline_layer

_KEPT = 64  # uploads
_SHOWN_SIDE = 2048


@dataclasses.dataclass(frozen=True)
class Film:
    """An image, as the model takes it and as the page shows it."""

    pixels: np.ndarray
    picture: bytes
    outlines: bytes
    facts: dict[str, Any]
    row: int | None = None


class Films:
    """An upload's id cannot be guessed, so one tab never gets another's film."""

    def __init__(self, stored_size: int, dataset: Dataset | None) -> None:
        self._size, self._dataset = stored_size, dataset
        self._uploads: collections.OrderedDict[str, Film] = collections.OrderedDict()
        self._lock = threading.Lock()
        self._of_row = functools.lru_cache(_KEPT)(self._read_row)

    def upload(self, content: bytes) -> str:
        """Reads a file. Nothing of it is kept but its pixels."""
        with tempfile.TemporaryDirectory() as folder:
            (file := Path(folder, "upload")).write_bytes(content)
            try:
                pixels = stored_pixels(file, MAX_PIXELS)
            except ImageError as error:
                cause = error.cause.replace(str(file), "the file")
                raise UserError(f"This file cannot be read: {cause}.") from None
        return self.add(pixels)

    def add(self, pixels: np.ndarray) -> str:
        """Keeps an image, and gives its id."""
        name, film = secrets.token_hex(16), self._film(pixels)
        with self._lock:
            self._uploads[name] = film
            if len(self._uploads) > _KEPT:
                self._uploads.popitem(last=False)
        return name

    def __getitem__(self, name: Any) -> Film:
        """By an upload's id, or by the number of a data set's row."""
        with self._lock:
            if str(name) in self._uploads:
                self._uploads.move_to_end(name)
                return self._uploads[name]
        if self._dataset and str(name).isdecimal() and int(name) < len(self._dataset):
            return self._of_row(int(name))
        raise UserError("This film is no longer held. Drop it in again.")

    def _read_row(self, row: int) -> Film:
        assert self._dataset is not None
        return dataclasses.replace(self._film(self._dataset.pixels(row)), row=row)

    def _film(self, pixels: np.ndarray) -> Film:
        anatomy = Anatomy.of(next(load_segmenter().read([pixels])), pixels.shape)
        picture, ratio = Image.fromarray(pixels), anatomy.cardiothoracic_ratio
        picture.thumbnail((_SHOWN_SIDE, _SHOWN_SIDE))
        facts = {
            "warnings": anatomy.warnings,
            "ratio": None if math.isnan(ratio) else ratio,
            "regions": {name: tight_box(x) for name, x in anatomy.masks.items() if x.any()},
        }
        layer = outline_layer(anatomy.masks, pixels.shape, 768)
        return Film(stored_pixels(pixels, self._size), _png(picture), _png(layer), facts)


def _png(picture: Image.Image) -> bytes:
    buffer = io.BytesIO()
    picture.save(buffer, "PNG", compress_level=1)
    return buffer.getvalue()
