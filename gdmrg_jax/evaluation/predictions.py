"""Another system's reports, read from a table and joined to the cases."""

import re
from pathlib import Path

import pandas as pd

from agira_jax.core.console import warn
from agira_jax.core.data.tables import read_table
from agira_jax.core.errors import UserError

TEXT_COLUMNS = ("generated", "prediction", "predicted", "hypothesis", "output", "report", "text")
ID_COLUMNS = ("image", "dicom_id", "image_id", "source_id", "id", "study", "study_id", "uid")

_SUFFIXES = re.compile(r"(\.(png|jpe?g|tiff?|bmp|dcm|dicom))+$")


def read_predictions(
    path: Path, manifest: pd.DataFrame, cases: pd.DataFrame, per: str, allow_missing: bool
) -> pd.Series:
    """Returns the report of each case that has one, indexed like `cases`.

    An id may be a case's image (as a path or a bare name), its study or its source's own id.
    """
    table = read_table(path, [TEXT_COLUMNS, ID_COLUMNS])
    texts = table[next(name for name in TEXT_COLUMNS if name in table)]
    joins = [
        (table[column].map(_folded), keys)
        for column in ID_COLUMNS
        if column in table
        for keys in _keys(manifest)
    ]
    ids, keys = max(joins, key=lambda join: _covered(join[0], join[1], manifest, cases, per).sum())
    reports = pd.DataFrame({"id": ids, "text": texts}).drop_duplicates()
    if (repeated := reports["id"].duplicated()).any():
        raise UserError(
            f"{path}, line {reports.index[repeated][0]}: {reports['id'][repeated].iloc[0]!r} has "
            "a second, different report; keep one, or name each image and pass --per=image"
        )
    found = keys.map(reports.set_index("id")["text"])
    joined = found.loc[cases.index]
    if per == "study":
        # The other system may have been shown another image of the same study.
        joined = joined.fillna(cases["study"].map(found.groupby(manifest["study"]).first()))
    missing = cases[joined.isna()]
    if len(missing) == len(cases):
        raise UserError(
            f"no id in {path} names a case of this split. Its ids look like "
            f"{', '.join(ids.head(2)) or 'nothing'}; the first case is image "
            f"{cases['image'].iloc[0]!r} of study {cases['study'].iloc[0]!r}. Check --split"
        )
    if len(missing) and not allow_missing:
        raise UserError(
            f"{path} has no report for {len(missing):,} of {len(cases):,} cases, such as "
            f"{missing['image'].iloc[0]!r}. Add them, or score the rest with --allow-missing"
        )
    used = keys[manifest["study"].isin(cases["study"])]
    if surplus := int((~reports["id"].isin(used)).sum()):
        warn(f"{surplus:,} reports in {path} belong to no case of this split, and are not scored")
    return joined.dropna()


def _keys(manifest: pd.DataFrame) -> list[pd.Series]:
    """The ways of naming each image. A name that several studies share names none of them."""
    images = manifest["image"].map(_folded)
    columns = [images, images.str.replace(r".*/", "", regex=True)]
    columns += [manifest[name].map(_folded) for name in ("source_id", "study") if name in manifest]
    studies = manifest["study"]
    return [
        keys.where((keys != "") & (studies.groupby(keys).transform("nunique") == 1))
        for keys in columns
    ]


def _covered(
    ids: pd.Series, keys: pd.Series, manifest: pd.DataFrame, cases: pd.DataFrame, per: str
) -> pd.Series:
    is_named = keys.isin(ids)
    if per == "study":
        return cases["study"].isin(manifest["study"][is_named])
    return is_named.loc[cases.index]


def _folded(name: str) -> str:
    return _SUFFIXES.sub("", name.lower().replace("\\", "/"))
