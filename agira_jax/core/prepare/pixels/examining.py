"""Checking each stored image, and making the masks that it lacks."""

import dataclasses
import zlib
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pandas as pd

from agira_jax.core.anatomy.datasets import completed
from agira_jax.core.anatomy.segmenter import Reading, Segmenter
from agira_jax.core.console import track
from agira_jax.core.images.masks import REGIONS, pack_masks, tight_box, unpack_masks
from agira_jax.core.prepare.assembly import Contents

LOOKS_FRONTAL = "its view is lateral, but it looks frontal"
_SPANS = ["mask_start", "mask_length", "mask_checksum"]


def examine(contents: Contents, folder: Path, segmenter: Segmenter, segment: bool) -> Contents:
    """Lists the suspect images. With `segment`, it appends to the masks in `folder`."""
    rows, boxes, suspects = contents.rows, contents.region_boxes.copy(), []
    places, spans = rows[["start", "height", "width"]].to_numpy(), rows[_SPANS].to_numpy(copy=True)
    frontal, made = (rows["view"] == "frontal").to_numpy(), [""] * len(rows)
    readings = segmenter.read(
        np.fromfile(folder / "pixels.bin", np.uint8, height * width, offset=start).reshape(
            -1, width
        )
        for start, height, width in places
    )
    with (folder / "masks.bin").open("r+b") as file:
        for row, reading in enumerate(track(readings, "Checking images", len(rows))):
            warnings = reading.warnings if frontal[row] else [LOOKS_FRONTAL] * reading.found
            suspects += [(row, rows["image"][row], warning) for warning in warnings]
            lacking = np.isnan(boxes[row]).any(1)
            if segment and frontal[row] and reading.found and lacking.any():
                _add_masks(file, reading, tuple(places[row, 1:]), spans[row], boxes[row])
                made[row] = "|".join(np.compress(lacking & np.isfinite(boxes[row, :, 0]), REGIONS))
    rows = rows.assign(**dict(zip(_SPANS, spans.T, strict=True)))
    return dataclasses.replace(
        contents,
        rows=rows.assign(model_masks=made) if segment else rows,
        region_boxes=boxes,
        suspects=pd.DataFrame(suspects, columns=contents.suspects.columns),
    )


def _add_masks(
    file: BinaryIO, reading: Reading, shape: tuple[int, int], span: np.ndarray, boxes: np.ndarray
) -> None:
    """Stores an image's masks anew at the file's end, and brings `span` and `boxes` up to date."""
    file.seek(span[0])
    masks = completed(unpack_masks(file.read(span[1]), shape) if span[1] else {}, reading, shape)
    packed = pack_masks(masks)
    span[:] = file.seek(0, 2), file.write(packed), zlib.crc32(packed)
    for region, mask in masks.items():
        boxes[REGIONS.index(region)] = tight_box(mask)
