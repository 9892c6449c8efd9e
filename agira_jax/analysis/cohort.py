"""What the audit's tables are made from."""

import dataclasses
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from agira_jax.analysis.measurements import Measurement, descriptor_table
from agira_jax.core.statistics import Bootstrap

Rows = list[dict[str, Any]]

# Below this many patients an interval or a test says too little to print.
FEWEST_PATIENTS = 10


@dataclasses.dataclass(frozen=True)
class Outcome:
    """How a model did on each case of one task. A case outside the task has NaN."""

    success: Float[np.ndarray, " cases"]
    margin: Float[np.ndarray, " cases"]  # the right answer's score less the best other one's
    uncertainty: Float[np.ndarray, "cases 2"]  # entropy, and the gap between the top two scores


@dataclasses.dataclass(frozen=True)
class Behaviour:
    """A frozen model's outcomes by task, and its unit embeddings by support."""

    name: str
    outcomes: dict[str, Outcome]
    embeddings: dict[str, Float[np.ndarray, "cases width"]]


class Cohort:
    """The measured cases, and a record of what they could not support."""

    def __init__(
        self,
        measurements: list[Measurement],
        patients: np.ndarray,
        classes: Int[np.ndarray, " cases"],
        bootstrap: Bootstrap,
    ) -> None:
        """`classes` is -1 for a case that has none."""
        self.measurements, self.patients = measurements, patients
        self.classes, self.bootstrap = classes, bootstrap
        self.descriptors = descriptor_table([each.fits for each in measurements])
        self.left_out: dict[str, str] = {}
        self.common_supports = self._common_supports()
        self.finite_scale = self._table("finite_scale")
        self.conventional = self._table("conventional")
        self.variant_widths = self._table("variant_widths")

    @property
    def widths(self) -> Float[np.ndarray, " cases"]:
        """The spectrum's width on each case's own support."""
        return self.finite_scale.reindex(columns=["width"]).to_numpy(float)[:, 0]

    def enough(
        self, part: str, usable: np.ndarray, what: str, fewest: int = FEWEST_PATIENTS
    ) -> bool:
        """Whether the `usable` cases come from enough patients. If not, `part` is left out."""
        count = len(set(self.patients[usable]))
        if count < fewest:
            self.left_out[part] = f"it needs {fewest} patients {what}, and there are {count}"
        return count >= fewest

    def _common_supports(self) -> list[str]:
        held = self.descriptors.notna().T.groupby(level=0, sort=False).any().T
        counts = held.groupby(self.patients).any().sum()
        if rare := ", ".join(counts.index[counts < FEWEST_PATIENTS]):
            reason = f"fewer than {FEWEST_PATIENTS} patients have such a support"
            self.left_out[f"contrasts, robustness: {rare}"] = reason
        return list(counts.index[counts >= FEWEST_PATIENTS])

    def _table(self, field: str) -> pd.DataFrame:
        return pd.DataFrame([getattr(each, field) for each in self.measurements])
