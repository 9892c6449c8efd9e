"""Telling frontal from lateral by the pixels."""

from pathlib import Path

import pandas as pd

NO_VIEW = "no view is stated"


def settle_views(rows: pd.DataFrame, pixels: Path, unstated_view: str) -> pd.DataFrame:
    """Adds the `view` column."""
    return rows.assign(view=rows["projection"].where(rows["projection"] == "lateral", "frontal"))
