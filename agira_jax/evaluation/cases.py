"""The cases of a split: one frontal image each, with its patient, report and labels."""

import dataclasses

import numpy as np
import pandas as pd
from jaxtyping import Int

from agira_jax.core.dataset.folder import BLANK, Dataset
from agira_jax.core.dataset.studies import link_studies
from agira_jax.core.errors import UserError, require_known
from agira_jax.core.spellings import finding_name
from agira_jax.evaluation.settings import CaseSettings

_UNCERTAIN_AS = {"skip": np.nan, "positive": 1.0, "negative": 0.0}


@dataclasses.dataclass(frozen=True)
class Cases:
    rows: Int[np.ndarray, " cases"]  # in the data set's manifest
    patients: np.ndarray
    reports: np.ndarray  # "" where there is none
    labels: pd.DataFrame  # 1, 0, or NaN where unknown

    def __len__(self) -> int:
        return len(self.rows)

    def identities(self, dataset: Dataset) -> pd.DataFrame:
        """The first columns of a per-case table."""
        return dataset.manifest.loc[self.rows, ["image", "patient", "study"]].reset_index(drop=True)


def frontal_rows(dataset: Dataset, split: str, every_frontal: bool = False) -> np.ndarray:
    """The rows of one split, of several joined by commas, or of "all". There may be none."""
    manifest = dataset.manifest
    # CheXpert's benchmarks are lists of images, a few of which share a study.
    if every_frontal or dataset.summary["source"] == "chexpert":
        rows = np.flatnonzero(manifest["view"] == "frontal")
    else:
        rows = link_studies(manifest)["frontal"].to_numpy()
        rows = np.sort(rows[rows >= 0])
    if split == "all":
        return rows
    splits = [name.strip() for name in split.split(",")]
    require_known("split", splits, ("train", "val", "test", "all"))
    return rows[manifest["split"].isin(splits).to_numpy()[rows] | ("all" in splits)]


def select_cases(dataset: Dataset, split: str, settings: CaseSettings) -> Cases:
    """A finding that a labelled report does not mention counts as absent."""
    rows = frontal_rows(dataset, split, settings.every_frontal)
    if not len(rows):
        raise UserError(no_cases_message(dataset, split))
    rows = _sampled(rows, settings)
    findings = list(dict.fromkeys(finding_name(name) for name in settings.findings))
    require_known("finding", findings, list(dataset.labels.columns))
    labels = dataset.labels.loc[rows, findings or slice(None)].reset_index(drop=True)
    labels = labels.astype(float).replace({BLANK: 0.0, -1.0: _UNCERTAIN_AS[settings.uncertain]})
    patients = dataset.manifest["patient"].to_numpy(str)[rows]
    return Cases(rows, patients, dataset.manifest["report"].to_numpy(object)[rows], labels)


def boxed_rows(dataset: Dataset, split: str, settings: CaseSettings) -> np.ndarray:
    """The cases with lesion boxes. They are a sample of their own, as few cases have any."""
    rows = frontal_rows(dataset, split, settings.every_frontal)
    return _sampled(rows[[bool(dataset.lesion_boxes(row)) for row in rows]], settings)


def _sampled(rows: np.ndarray, settings: CaseSettings) -> np.ndarray:
    if 0 < settings.limit < len(rows):
        return np.sort(np.random.default_rng(settings.seed).choice(rows, settings.limit, False))
    return rows


def no_cases_message(dataset: Dataset, split: str) -> str:
    """Says where the frontal images are, for a split that has none."""
    frontal = dataset.manifest.loc[dataset.manifest["view"] == "frontal", "split"]
    if frontal.empty:
        return f"{dataset.path} has no frontal image; check the view column and prepare it again"
    counts = ", ".join(f"{n} in {name or 'no split'}" for name, n in frontal.value_counts().items())
    return (
        f"{dataset.path} has no frontal image in the split {split!r} (it has {counts}); "
        "pass another --split, or --split=all"
    )
