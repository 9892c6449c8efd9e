"""Pairing images with the masks in a folder, by name."""

from pathlib import Path

import pandas as pd

from agira_jax.core.data.files import FileFinder, stem_of
from agira_jax.core.data.masks import REGIONS
from agira_jax.core.errors import UserError

MASK_COLUMNS = (*REGIONS, "lungs")


def masks_by_name(images: pd.Series, folder: Path) -> dict[str, list[str]]:
    """Returns each mask column that the folder fills.

    The mask of `a.png` is `heart/a.png` or `a_heart.png`, and likewise for the other regions. A
    plain `a.png` or `a_mask.png` holds both lungs. The extension does not matter.
    """
    names = [name.rpartition("/")[0] + "/" + stem_of(name) for name in images]
    finder = FileFinder(folder, search=False)
    by_region = any((folder / column).is_dir() for column in MASK_COLUMNS)
    columns = {}
    for column in MASK_COLUMNS:
        if (folder / column).is_dir():
            found = _find(FileFinder(folder / column, search=False), names, ["", "_mask"])
        else:
            plain = ["", "_mask"] if column == "lungs" and not by_region else []
            found = _find(finder, names, [f"_{column}", *plain])
        if any(found):
            columns[column] = found
    if not columns:
        raise UserError(
            f"no mask in {folder} is named after an image, such as {images.iloc[0]}; "
            "rename them, or name them in the table's mask columns"
        )
    return columns


def _find(finder: FileFinder, names: list[str], endings: list[str]) -> list[str]:
    # As absolute names they may lose leading folders, which a folder of masks seldom repeats.
    tries = [finder.find_all(f"/{name}{ending}" for name in names) for ending in endings]
    return [next(filter(None, files), "") for files in zip(*tries, strict=True)]
