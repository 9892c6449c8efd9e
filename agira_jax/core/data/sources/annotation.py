"""The JSON annotation that R2Gen introduced and PromptMRG extended."""

from pathlib import Path

import pandas as pd

from agira_jax.core.data.spellings import split_named
from agira_jax.core.data.text_files import read_json
from agira_jax.core.errors import UserError

_KEYS = ("id", "subject_id", "study_id", "report")


def read_annotation(path: Path) -> pd.DataFrame:
    """Returns one row a record, with lists under `image_path` and `labels`.

    A bare list of records is a test set, unless they name their splits.
    """
    content = read_json(path)
    parts = content if isinstance(content, dict) else {"test": content}
    rows = []
    for name, records in parts.items():
        if split_named(name) is None or not isinstance(records, list):
            raise UserError(
                f"{path} is not an R2Gen annotation: it must map train, val and test to lists of "
                f"records, and it has {name!r}"
            )
        for number, record in enumerate(records):
            if not isinstance(record, dict) or not (record.get("id") or record.get("image_path")):
                raise UserError(f"{path}: record {number} of {name} has no id and no image_path")
            own = split_named(str(record.get("split"))) if parts is not content else None
            images = record.get("image_path") or []
            rows.append(
                {
                    **{key: str(record.get(key) or "") for key in _KEYS},
                    "split": own or split_named(name),
                    "image_path": images if isinstance(images, list) else [images],
                    "labels": record.get("labels"),
                }
            )
    if not rows:
        raise UserError(f"{path} holds no record")
    return pd.DataFrame(rows)
