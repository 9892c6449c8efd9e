"""The patient's sex and age, and the study's indication, which a source may give."""

import re

import pandas as pd

from agira_jax.core.spellings import EMPTY_CELLS, plain

DETAILS = ("sex", "age", "indication")

_SEXES = {
    **dict.fromkeys(("m", "male", "man"), "male"),
    **dict.fromkeys(("f", "female", "woman"), "female"),
    **dict.fromkeys(("o", "other"), "other"),
    **dict.fromkeys(("u", "unknown", "?", *EMPTY_CELLS), ""),
}
_AGE = re.compile(r"(?:>=? ?)?(\d{1,3}(?:[.,]\d+)?) ?\+? ?([a-z/. ]*)")
_A_YEAR = {"day": 365.25, "week": 365.25 / 7, "month": 12, "mo": 12, "year": 1, "yr": 1, "y": 1}
_DICOM_UNITS = {"d": "day", "w": "week", "m": "month"}
_OLDEST = 120


def with_details(rows: pd.DataFrame) -> tuple[pd.DataFrame, list[tuple[str, str]]]:
    """Spells sex and age one way, and drops empty details. Also gives each image's warning."""
    ages = rows["age"].map({text: years(text) for text in rows["age"].unique()})
    unread = rows.loc[ages.isna(), ["image", "age"]].itertuples(index=False)
    warnings = [(image, f"age left out: {text!r} is no age in years") for image, text in unread]
    # A code such as 0 or 1 stays as it is: nothing says which is which.
    sexes = {text: _SEXES.get(plain(text), plain(text)) for text in rows["sex"].unique()}
    rows = rows.assign(sex=rows["sex"].map(sexes), age=ages.fillna(""))
    return rows.drop(columns=[name for name in DETAILS if (rows[name] == "").all()]), warnings


def years(text: str) -> str | None:
    """An age such as "58", "058Y", "6 months" or "90+" in years, "" for none, or else None."""
    text = plain(text).strip()
    if text in EMPTY_CELLS or text == "unknown":
        return ""
    if not (match := _AGE.fullmatch(text)):
        return None
    # "006M" is DICOM's six months, but "58 M" is more likely a man.
    unit = _DICOM_UNITS[text[3]] if re.fullmatch(r"\d{3}[dwm]", text) else match[2] or "y"
    per_year = next((count for name, count in _A_YEAR.items() if unit.startswith(name)), None)
    if per_year is None or (age := float(match[1].replace(",", ".")) / per_year) > _OLDEST:
        return None
    return f"{round(age, 2):g}"
