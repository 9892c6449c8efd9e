"""A user's own table, with one row an image."""

from pathlib import Path

import pandas as pd

from agira_jax.core.data.dataset import BLANK
from agira_jax.core.data.dates import parse_times
from agira_jax.core.data.files import FileFinder
from agira_jax.core.data.limits import MAX_DOCUMENT_BYTES
from agira_jax.core.data.listing import Listing, PrepareOptions
from agira_jax.core.data.mask_folder import MASK_COLUMNS
from agira_jax.core.data.spellings import split_named
from agira_jax.core.data.table_columns import read_roles
from agira_jax.core.data.table_labels import column_labels, named_labels
from agira_jax.core.data.text_files import decode_text, read_bytes
from agira_jax.core.errors import UserError


def list_images(path: Path, options: PrepareOptions, scratch: Path) -> Listing:
    """Lists the table's rows."""
    if path.is_dir():
        raise UserError(f"{path} is a folder; give the table's file, or use the source `folder`")
    rows, rest = read_roles(path, options)
    where = {role: f"{path}, column {name}" for role, name in rows.attrs.pop("names").items()}
    rows = rows.rename(columns={"view": "projection"})
    rows["line"], rows["warning"] = rows.index.astype("str"), ""
    rows["file"] = _find(rows["image"], options.images, path.parent)
    for column in (name for name in MASK_COLUMNS if name in rows):
        typed = rows[column]
        rows[column] = _find(typed, options.masks, path.parent)
        # A mask often has its image's name, so the search can end at the image itself.
        rows[column] = rows[column].mask(rows[column] == rows["file"], "")
        _warn_of_missing(rows, typed, column, where[column], "mask file", "--masks=DIR")
    if "report_file" in rows:
        typed = rows["report_file"]
        rows["report_file"] = _find(typed, options.reports, path.parent)
        _warn_of_missing(
            rows, typed, "report_file", where["report_file"], "report file", "--reports=DIR"
        )
        texts = {file: _report(file, options) for file in rows["report_file"].unique()}
        inline = rows.get("report", pd.Series("", rows.index))
        rows["report"] = inline.mask(inline == "", rows.pop("report_file").map(texts))
    if "time" in rows:
        rows["time"] = parse_times(_dated(rows["time"], rest), where["time"], options.date_order)
    if "split" in rows:
        rows["split"] = "" if options.resplit else _splits(rows["split"], where["split"])
    labels = _labels(rows, rest, path)
    return Listing(rows, options.images or path.parent, labels, labels_for_training=True)


def _find(names: pd.Series, folder: Path | None, beside: Path) -> list[str]:
    """Looks in the folder that the user named, and then beside the table."""
    if folder is None:
        return FileFinder(beside, search=False).find_all(names)
    found = pd.Series(FileFinder(folder, search=True).find_all(names), names.index)
    found[found == ""] = FileFinder(beside, search=False).find_all(names[found == ""])
    return found.tolist()


def _warn_of_missing(
    rows: pd.DataFrame, typed: pd.Series, column: str, where: str, what: str, flag: str
) -> None:
    missing = (typed != "") & (rows[column] == "")
    if missing.any() and (rows[column] == "").all():
        raise UserError(
            f"{where}: no {what} was found, such as {typed[missing].iloc[0]}; "
            f"{flag} says where they lie"
        )
    rows["warning"] = rows["warning"].mask(missing, f"missing {what}: " + typed)


def _report(file: str, options: PrepareOptions) -> str:
    if not file:
        return ""
    data = read_bytes(Path(file), MAX_DOCUMENT_BYTES)
    if (
        data.startswith((b"%PDF", b"PK\3\4", b"{\\rtf", b"\xd0\xcf\x11\xe0"))
        or b"DICM" in data[128:132]
    ):
        raise UserError(f"{file} is not plain text; save each report as a .txt file")
    return decode_text(data, options.encoding)


def _dated(times: pd.Series, rest: pd.DataFrame) -> pd.Series:
    """Puts a `date` column before times that are only of the day."""
    if "date" in rest and times.str.fullmatch(r"(\d\d?:\d\d.*)?").all():
        return (rest["date"] + " " + times).str.strip()
    return times


def _splits(cells: pd.Series, where: str) -> pd.Series:
    splits = {text: split_named(text) if text else "" for text in cells.unique()}
    for text, split in splits.items():
        if split is None:
            raise UserError(
                f"{where}, line {cells.index[cells == text][0]}: {text!r} is not a split; write "
                "train, val or test, or pass --resplit for a new split by patient"
            )
    return cells.map(splits)


def _labels(rows: pd.DataFrame, rest: pd.DataFrame, path: Path) -> pd.DataFrame:
    labels = column_labels(rest, rest.columns, path)
    filled = (labels != BLANK).any(axis=1)
    if "labels" in rows:
        named = named_labels(rows["labels"])
        labels = labels.join(named.drop(columns=labels.columns, errors="ignore"))
        filled |= rows["labels"] != ""
    # Empty cells mean "not mentioned", but a split with nothing else was never labelled.
    splits = rows.get("split", pd.Series("", rows.index))
    return labels.where(filled.groupby(splits).transform("any"), axis=0)
