"""The sub-populations that results are given for."""

import numpy as np
import pandas as pd
from jaxtyping import Bool

_AGES = {"under 18": 0, "18 to 39": 18, "40 to 59": 40, "60 to 79": 60, "80 and over": 80}
_MOST_GROUPS = 8


def subgroups(rows: pd.DataFrame) -> dict[tuple[str, str], Bool[np.ndarray, " cases"]]:
    """Which of these manifest rows have each sex, age and projection, where there are several."""
    absent = pd.Series("", rows.index)
    ages = pd.to_numeric(rows.get("age", absent), errors="coerce")
    columns = {
        "sex": rows.get("sex", absent).replace("", None).astype("category"),
        "age": pd.cut(ages, [*_AGES.values(), np.inf], labels=list(_AGES), right=False),
        "projection": rows.get("projection", absent)
        .str.upper()
        .replace("", None)
        .astype("category"),
    }
    return {
        (name, str(group)): (column == group).to_numpy()
        for name, column in columns.items()
        if 2 <= column.nunique() <= _MOST_GROUPS
        for group in column.cat.remove_unused_categories().cat.categories
    }
