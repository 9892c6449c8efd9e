"""What a system gives the page."""

import abc
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from agira_jax.core.dataset.folder import Dataset
from agira_jax.core.errors import UserError
from agira_jax.core.viewer.films import Film, Films

_LONGEST_TEXT = 1000


class Panel(abc.ABC):
    """A loaded model, and perhaps a data set."""

    script: Path  # draws its answers
    dataset: Dataset | None
    fingerprint: str
    stored_size: int
    preset: str

    @abc.abstractmethod
    def about(self) -> dict[str, Any]:
        """What its script needs before any film."""

    @abc.abstractmethod
    def answer(self, film: Film, asked: Mapping[str, Any], films: Films) -> dict[str, Any]:
        """The model's answer, as its script takes it."""

    @abc.abstractmethod
    def warm_up(self, film: Film, films: Films) -> None:
        """Compiles all that an answer can need."""

    @property
    @abc.abstractmethod
    def truths(self) -> pd.DataFrame:
        """For each row of the data set, 1, 0 or NaN for each finding that the model answers for."""

    @abc.abstractmethod
    def index(self, rows: np.ndarray) -> np.ndarray:
        """For some rows, how far each of those findings is above its threshold. More may follow."""

    def query(self, film: Film | None, text: str) -> np.ndarray:
        """The vector whose product with that further part ranks the nearest studies."""
        raise UserError("This model does not search.")


def typed(asked: Mapping[str, Any], key: str) -> str:
    """A text that the reader typed."""
    text = str(asked.get(key) or "").strip()
    if len(text) > _LONGEST_TEXT:
        raise UserError(f"That text has {len(text):,} characters; the most is {_LONGEST_TEXT:,}.")
    return text
