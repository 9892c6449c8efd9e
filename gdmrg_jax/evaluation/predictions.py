"""Another system's reports, read from a table and joined to the cases."""

import dataclasses
import re
from pathlib import Path

import pandas as pd

from agira_jax.core.console import warn
from agira_jax.core.errors import UserError
from agira_jax.core.tables.id_cells import read_ids
from agira_jax.core.tables.reading import read_table

_GENERATED = tuple(
    stem + ending
    for ending in ("", "s", "_report", "_reports", "_text")
    for stem in ("generated", "prediction", "predicted", "hypothesis", "output", "pred", "hyp")
)
# A table that has the references too may well give them these names.
_NEUTRAL = ("report", "text")
_REFERENCE = re.compile(r"ref(erence)?s?|gt|gold|target|true|truth|ground_?truth|findings|labels")
# Each column of ids, with the manifest's column that its name points to.
_ID_COLUMNS = {
    **dict.fromkeys(("image", "image_path", "filename", "dicom_id", "image_id"), "image"),
    "source_id": "source_id",
    "id": None,
    **dict.fromkeys(("study", "study_id", "uid"), "study"),
}
_PATIENTS = ("patient", "patient_id", "subject_id")
_SUFFIXES = re.compile(r"(\.(png|jpe?g|tiff?|bmp|dcm|dicom))+$")


@dataclasses.dataclass(frozen=True)
class _Join:
    """The table's `ids`, each image's key among them or NaN, and how many cases that covers."""

    ids: pd.Series
    keys: pd.Series
    covered: int


def read_predictions(
    path: Path,
    manifest: pd.DataFrame,
    cases: pd.DataFrame,
    per: str,
    allow_missing: bool,
    *,
    encoding: str | None = None,
    sheet: str | None = None,
) -> pd.Series:
    """Returns the report of each case that has one, indexed like `cases`.

    An id may be a case's image (as a path or a bare name), its study or its source's own id.
    """
    required = [("generated", *_NEUTRAL, *_GENERATED[1:]), tuple(_ID_COLUMNS)]
    table = read_table(path, required, encoding=encoding, sheet=sheet)
    texts = table[_text_column(table, path)]
    joins = [
        _best_join(table[column], f"{path}, column {column}", manifest, cases, per)
        for column in _ID_COLUMNS
        if column in table
    ]
    join = max(joins, key=lambda join: join.covered)
    reports = pd.DataFrame({"id": join.ids, "text": texts}).drop_duplicates()
    if not join.covered:
        raise UserError(
            f"no id in {path} names a case of this split. Its ids look like "
            f"{', '.join(join.ids.head(2)) or 'nothing'}; the first case is image "
            f"{cases['image'].iloc[0]!r} of study {cases['study'].iloc[0]!r}. Check --split"
        )
    if (repeated := reports["id"].duplicated()).any():
        raise UserError(
            f"{path}, line {reports.index[repeated][0]}: {reports['id'][repeated].iloc[0]!r} has "
            "a second, different report; keep one, or name each image and pass --per=image"
        )
    found = join.keys.map(reports.set_index("id")["text"])
    joined = found.loc[cases.index]
    if per == "study":
        # The other system may have been shown another image of the same study.
        joined = joined.fillna(cases["study"].map(found.groupby(manifest["study"]).first()))
    missing = cases[joined.isna()]
    if len(missing) and not allow_missing:
        raise UserError(
            f"{path} has no report for {len(missing):,} of {len(cases):,} cases, such as "
            f"{missing['image'].iloc[0]!r}. Add them, or score the rest with --allow-missing"
        )
    used = join.keys[manifest["study"].isin(cases["study"])]
    if surplus := int((~reports["id"].isin(used)).sum()):
        warn(f"{surplus:,} reports in {path} belong to no case of this split, and are not scored")
    return joined.dropna()


def read_pairs(path: Path, encoding: str | None = None, sheet: str | None = None) -> pd.DataFrame:
    """A table that holds its own references: `patient`, `study`, `reference` and `generated`."""
    names = ("generated", *_NEUTRAL, *_GENERATED[1:])
    table = read_table(path, [names], encoding=encoding, sheet=sheet)
    references = [n for n in table if _REFERENCE.fullmatch(re.sub(r"_(reports?|text)$", "", n))]
    references = ["reference"] if "reference" in table else references
    if len(references) != 1:
        raise UserError(
            f"without --data, {path} needs one column of references, and has "
            f"{' and '.join(references) or 'none'}; name it `reference`"
        )
    if table.empty:
        raise UserError(f"{path} has a header and no reports")
    if (lacking := table[references[0]] == "").any():
        raise UserError(f"{path}, line {table.index[lacking][0]}: there is no reference")
    lines = pd.Series(range(1, len(table) + 1), table.index).astype(str)
    study = next((table[name] for name in _ID_COLUMNS if name in table), lines)
    patient = next((table[name] for name in _PATIENTS if name in table), study)
    columns = {"image": "", "patient": patient.mask(patient == "", "row " + lines), "study": study}
    texts = {"reference": table[references[0]], "generated": table[_text_column(table, path)]}
    return pd.DataFrame(columns | texts).reset_index(drop=True)


def _text_column(table: pd.DataFrame, path: Path) -> str:
    """Refuses to guess, since references that are scored against themselves look perfect."""
    if "generated" in table:
        return "generated"
    names = [name for name in table if name in _GENERATED] or [
        name for name in table if name in _NEUTRAL or _may_be_generated(table[name])
    ]
    if len(names) > 1:
        raise UserError(
            f"{path} has text under {' and '.join(names)}; name the column to score `generated`"
        )
    return names[0]


def _may_be_generated(cells: pd.Series) -> bool:
    name = str(cells.name)
    is_reference = _REFERENCE.fullmatch(re.sub(r"_(reports?|text)$", "", name))
    return not is_reference and name not in _ID_COLUMNS and cells.str.count(" ").median() >= 2


def _best_join(
    cells: pd.Series, where: str, manifest: pd.DataFrame, cases: pd.DataFrame, per: str
) -> _Join:
    """Images and studies may both be numbered from 1, so the column's name decides first."""
    ids = read_ids(cells, where).map(_folded)
    joins = {
        name: _join(ids, name, manifest, cases, per)
        for name in ("image", "source_id", "study")
        if name in manifest
    }
    named = joins.get(_ID_COLUMNS[str(cells.name)] or "")
    if named and named.covered:
        return named
    best = max(joins.values(), key=lambda join: join.covered)
    rivals = [join.keys.loc[cases.index] for join in joins.values() if join.covered == best.covered]
    if best.covered and any(keys.fillna("").ne(rivals[0].fillna("")).any() for keys in rivals):
        raise UserError(f"{where} could name images or studies; call it `image` or `study`")
    return best


def _join(
    ids: pd.Series, column: str, manifest: pd.DataFrame, cases: pd.DataFrame, per: str
) -> _Join:
    keys, studies = manifest[column].map(_folded), manifest["study"]
    if column == "image":
        # Either side may have leading folders that the other lacks.
        ids = _shortened(ids, set(keys))
        keys = _shortened(keys, set(ids))
    # A name that several studies share names none of them.
    is_named = keys.isin(ids) & (keys != "") & (studies.groupby(keys).transform("nunique") == 1)
    covered = cases["study"].isin(studies[is_named]) if per == "study" else is_named[cases.index]
    return _Join(ids, keys.where(is_named), int(covered.sum()))


def _shortened(paths: pd.Series, known: set[str]) -> pd.Series:
    def longest_known_ending(path: str) -> str:
        parts = path.split("/")
        endings = ("/".join(parts[start:]) for start in range(len(parts)))
        return next((ending for ending in endings if ending in known), path)

    return paths.map(longest_known_ending)


def _folded(name: str) -> str:
    return _SUFFIXES.sub("", name.lower().replace("\\", "/").removeprefix("./"))
