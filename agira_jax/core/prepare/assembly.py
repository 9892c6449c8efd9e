"""Joining the listed rows with what the workers found."""

import dataclasses
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from agira_jax.core.images.masks import REGIONS
from agira_jax.core.prepare.listing import Listing, PrepareOptions
from agira_jax.core.prepare.pixels.views import settle_views
from agira_jax.core.prepare.rows.details import DETAILS, with_details
from agira_jax.core.prepare.rows.misreadings import misreadings
from agira_jax.core.prepare.rows.patients import assign_splits, complete_identities, listed_studies
from agira_jax.core.prepare.rows.sections import TEXT_COLUMNS, with_sections

_TEXTS = (
    *("reason", "detail", "image", "patient", "study", "time", "projection"),
    *(*TEXT_COLUMNS, *DETAILS),
)
_SIDES = ("height", "width", "original_height", "original_width")
_NUMBERS = [*_SIDES, "start", "mask_start", "mask_length", "checksum", "mask_checksum"]
_OTHERS = ("digest", "regions", "labels", "boxes", "warnings")
_EDGES = ["x0", "y0", "x1", "y1"]
_NO_BOX = (np.nan,) * 4


@dataclasses.dataclass(frozen=True)
class Contents:
    """Everything in a data set but its pixels. `labels` and `region_boxes` follow `rows`."""

    rows: pd.DataFrame
    labels: pd.DataFrame
    region_boxes: np.ndarray
    boxes: pd.DataFrame
    skipped: pd.DataFrame
    warnings: pd.DataFrame
    suspects: pd.DataFrame = dataclasses.field(
        default_factory=lambda: pd.DataFrame(columns=["row", "image", "warning"])
    )


def join_records(
    planned: pd.DataFrame, records: Iterable[list[dict[str, Any]]], pixels: Path, unstated_view: str
) -> pd.DataFrame:
    """Returns a row for each image, where a header fills in whatever the source left empty."""
    keys = (*_NUMBERS, *_OTHERS, *_TEXTS)
    numbered = ((job, record) for job, images in enumerate(records) for record in images)
    found = pd.DataFrame(
        ((job, *(record.get(key) or None for key in keys)) for job, record in numbered),
        columns=["job", *_NUMBERS, *_OTHERS, *(f"found_{name}" for name in _TEXTS)],
    )
    rows = planned.assign(listed=planned.index).merge(found.astype({"job": int}), "left", on="job")
    # Where a table gives the patient and the time, they make the study.
    rows["found_study"] = rows["found_study"].mask((rows["patient"] != "") & (rows["time"] != ""))
    for name in _TEXTS:
        rows[name] = rows[name].mask(rows[name] == "", rows.pop(f"found_{name}").fillna(""))
        rows[name] = rows[name].astype("str")
    rows[_NUMBERS] = rows[_NUMBERS].fillna(0).astype(np.int64)
    return settle_views(rows, pixels, unstated_view)


def assemble(rows: pd.DataFrame, listing: Listing, options: PrepareOptions) -> Contents:
    """Drops the rows that have a reason, and completes the rest."""
    skipped = rows.loc[rows["reason"] != "", ["image", "reason", "detail", "line"]]
    rows = _inherit_from_skipped(rows, listing)
    given = rows[rows["reason"] == ""].reset_index(drop=True)
    rows, unread = with_details(complete_identities(with_sections(given, options.workers)))
    rows["split"] = assign_splits(rows, options.seed)
    # Left and right mean nothing on a lateral image.
    rows.loc[rows["view"] != "frontal", "mask_length"] = 0
    regions = [found or {} for found in rows["regions"].where(rows["mask_length"] > 0, None)]
    region_boxes = np.array([[found.get(name, _NO_BOX) for name in REGIONS] for found in regions])
    labels = _labels(rows, listing)
    boxes, outside = _boxes(rows, listing.boxes)
    warnings = [
        (image, text)
        for image, listed, found in zip(
            rows["image"], rows["warning"], rows["warnings"], strict=True
        )
        for text in (listed, *(found or ()))
        if text
    ]
    warnings += [
        (rows["image"][row], "box left out: it is empty, or drawn on an image of another size")
        for row in outside
    ]
    warnings += unread + misreadings(given, rows, labels)
    return Contents(
        rows,
        labels.astype(np.float32),
        region_boxes.astype(np.float32),
        boxes,
        skipped,
        pd.DataFrame(warnings, columns=["image", "warning"], dtype="str"),
    )


def _inherit_from_skipped(rows: pd.DataFrame, listing: Listing) -> pd.DataFrame:
    """Gives a study the report and the labels that only a skipped row of it carries.

    `labels_from` is the listed row whose labels a row takes if no kept row of its study has any.
    """
    rows, texts = rows.assign(labels_from=rows["listed"]), list(TEXT_COLUMNS)
    kept = rows["reason"] == ""
    if kept.all():
        return rows
    # Reports are not parsed yet, so the text as given tells one from another.
    text = rows["report"] + rows["findings"] + rows["impression"]
    studies = listed_studies(rows.assign(report=text))

    def donors(carries: pd.Series) -> pd.Series:
        """For each row that needs one, the first row of its study that carries the thing."""
        first = rows.index.to_series().where(carries).groupby(studies).transform("first")
        needs = kept & ~studies.isin(studies[kept & carries])
        return first[needs].dropna().astype(int)

    found = donors(text != "")
    rows.loc[found.index, texts] = rows.loc[found, texts].set_axis(found.index)
    if listing.labelled is not None:
        found = donors(rows["listed"].map(listing.labelled))
        rows.loc[found.index, "labels_from"] = rows.loc[found, "listed"].to_numpy()
    return rows


def _labels(rows: pd.DataFrame, listing: Listing) -> pd.DataFrame:
    if listing.labels is None:
        return pd.DataFrame([labels or {} for labels in rows["labels"]], index=rows.index)
    listed = rows["listed"]
    if listing.labelled is not None:
        own = listed.where(listing.labelled.loc[listed].to_numpy())
        own = own.fillna(own.groupby(rows["study"]).transform("first"))
        listed = own.fillna(rows["labels_from"])
    return listing.labels.loc[listed.astype(int)].reset_index(drop=True)


def _boxes(rows: pd.DataFrame, listed: pd.DataFrame | None) -> tuple[pd.DataFrame, list[int]]:
    """Returns the lesion boxes as fractions, and the rows of those that do not fit their image."""
    if listed is None:
        made = [(row, *box) for row, boxes in enumerate(rows["boxes"]) for box in boxes or ()]
        return pd.DataFrame(made, columns=["row", "label", *_EDGES]), []
    images = rows[["listed", "original_width", "original_height"]].assign(row=rows.index)
    boxes = images.merge(listed.rename(columns={"row": "listed"}), on="listed")
    own_size = boxes["width"].isna()
    for side, edges in (("width", ["x0", "x1"]), ("height", ["y0", "y1"])):
        boxes[edges] = boxes[edges].div(boxes[side].fillna(boxes[f"original_{side}"]), axis=0)
    # Readers overshoot an edge by a few pixels. More means that the image is a resized copy.
    inside = ((boxes[_EDGES] >= -0.05) & (boxes[_EDGES] <= 1.05)).all(axis=1)
    if own_size.sum() >= 10 and inside[own_size].mean() < 0.9:
        # Then those that happen to fit are misplaced too.
        inside &= ~own_size
    boxes[_EDGES] = boxes[_EDGES].clip(0, 1).round(6)
    inside &= (boxes["x0"] < boxes["x1"]) & (boxes["y0"] < boxes["y1"])
    return boxes.loc[inside, ["row", "label", *_EDGES]], boxes.loc[~inside, "row"].tolist()
