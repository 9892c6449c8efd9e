"""CheXpert: the 5x200 and 8x200 benchmarks, or the whole release with its test set."""

import re
from pathlib import Path

import pandas as pd

from agira_jax.core.dataset.folder import BLANK
from agira_jax.core.errors import UserError
from agira_jax.core.files.finding import IMAGE_SUFFIXES, FileFinder, find_named, walk_files
from agira_jax.core.prepare.listing import Listing, PrepareOptions
from agira_jax.core.prepare.rows.label_columns import chexpert_labels
from agira_jax.core.spellings import finding_name
from agira_jax.core.tables.reading import read_table

_FIVE = ("atelectasis", "cardiomegaly", "consolidation", "edema", "pleural effusion")
_EIGHT = (
    *("atelectasis", "cardiomegaly", "edema", "fracture", "no finding", "pleural effusion"),
    *("pneumonia", "pneumothorax"),
)
# Each split's table under the names that Stanford's downloads give it, the preferred one first.
_RELEASE = (
    ("train.csv", "train_cheXbert.csv", "train_visualCheXbert.csv"),
    ("valid.csv", "val_labels.csv"),
    ("test_labels.csv", "groundtruth.csv"),
)
_STUDY = r"(patient\d+/study\d+)"


def list_images(path: Path, options: PrepareOptions, scratch: Path) -> Listing:
    """Lists a benchmark as a test split with its own classes, or each split of the release."""
    files = _tables(path) if path.is_dir() else [path]
    root = options.images or (path if path.is_dir() else path.parent)
    # The tables come in the first batch, and the training images in the batches beside it.
    if not options.images and re.search(r"batch.1", root.name):
        root = root.parent
    tables = [_read_images(file, root) for file in files]
    parts = map(chexpert_labels, tables, files)
    table, labels = pd.concat(tables, ignore_index=True), pd.concat(parts, ignore_index=True)
    # The leading folder differs between the full release and the small one.
    names = table["path"].str.replace("\\", "/").str.replace(r"^.*CheXpert[^/]*/", "", regex=True)
    ids = names.str.extract(r"(patient\d+)/(study\d+)/")
    named = names.str.extract("(frontal|lateral)")[0].fillna("")
    view = table.get("frontal/lateral", named).fillna(named)
    position = table.get("ap/pa", view)
    rows = pd.DataFrame(
        {
            "image": table["path"],
            "file": _find_files(names, root),
            "patient": ids[0],
            "study": ids[0] + "/" + ids[1],
            "projection": view.mask(position.isin(["AP", "PA"]), position),
            "impression": table.get("report_impression", ""),
            "split": "test",
            "sex": table.get("sex", ""),
            "age": table.get("age", ""),
        }
    )
    queries: list[tuple[str, str]] = []
    name = files[0].name.lower()
    if name.startswith("candidate"):
        queries, labels = _queries(files[0]), _classes(labels, _EIGHT, files[0])
    elif "5x200" in name or ("report_impression" in table and not name.startswith("train")):
        labels = _classes(labels, _FIVE, files[0])
    else:
        rows["split"] = names.str.extract(r"^(train|val|test)")[0].fillna(table["own_split"])
    return Listing(rows, root, labels, queries=queries)


def _read_images(file: Path, root: Path) -> pd.DataFrame:
    """Reads a table with a row for each image. groundtruth.csv has one for each study."""
    table = read_table(file, [("path", "study")])
    split = re.match("train|val", file.name.lower())
    table["own_split"] = split[0] if split else "test"
    if "path" in table:
        return table
    found = pd.Series([name for name in walk_files(root) if Path(name).suffix in IMAGE_SUFFIXES])
    found = found.astype("str").str.replace("\\", "/").str.extract(f"{_STUDY}/([^/]+)$").dropna()
    views = found.drop_duplicates().groupby(0)[1].agg(list)
    studies = table["study"].str.replace("\\", "/").str.rstrip("/")
    table = table.assign(study=studies, view=studies.str.extract(_STUDY)[0].map(views))
    table = table.explode("view").fillna({"view": "view1_frontal.jpg"})
    return table.assign(path=table["study"] + "/" + table["view"].astype("str"))


def _find_files(names: pd.Series, root: Path) -> pd.Series:
    """Patients are numbered through all splits, so the folder above one may have any name."""
    finder = FileFinder(root, search=True)
    files = pd.Series(finder.find_all(names), names.index)
    for pattern, replacement in (("^valid/", "val/"), (f"^.*/{_STUDY}", r"\1")):
        lost = names[files == ""].str.replace(pattern, replacement, regex=True)
        files[lost.index] = finder.find_all(lost)
    return files


def _tables(folder: Path) -> list[Path]:
    benchmarks = [find_named(folder, name) for name in ("*5x200*.csv", "candidate.csv")]
    if all(benchmarks):
        choices = " or ".join(map(str, benchmarks))
        raise UserError(f"{folder} holds two benchmarks; give {choices}, with --images={folder}")
    release = (_first_named(folder, names) for names in _RELEASE)
    files = list(filter(None, benchmarks)) or list(filter(None, release))
    if not files:
        raise UserError(
            f"{folder} holds no chexpert_5x200.csv, candidate.csv (8x200), train.csv, valid.csv, "
            "test_labels.csv or groundtruth.csv; unpack the download, and give its folder"
        )
    return files


def _first_named(folder: Path, names: tuple[str, ...]) -> Path | None:
    return next(filter(None, (find_named(folder, name, depth=3) for name in names)), None)


def _classes(labels: pd.DataFrame, classes: tuple[str, ...], path: Path) -> pd.DataFrame:
    if absent := [name for name in classes if name not in labels]:
        raise UserError(f"{path} has no column {absent[0]}, which the benchmark needs")
    return labels[list(classes)].replace(BLANK, 0.0)


def _queries(candidates: Path) -> list[tuple[str, str]]:
    # image-retrieval/ holds the same candidates, with a query.csv of images.
    places = (candidates.parent.parent / "text-retrieval", candidates.parent)
    path = next((place / "query.csv" for place in places if (place / "query.csv").exists()), None)
    if path is None:
        raise UserError(f"8x200 needs text-retrieval/query.csv beside {candidates}")
    table = read_table(path, ["variable", "text"])
    return list(zip(table["variable"].map(finding_name), table["text"], strict=True))
