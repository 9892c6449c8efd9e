"""One split's references, ready to score any system's reports."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from agira_jax.core.dataset.subgroups import subgroups
from agira_jax.core.statistics import Bootstrap
from gdmrg_jax.evaluation.baseline import distinct_reports
from gdmrg_jax.evaluation.meteor import Meteor
from gdmrg_jax.evaluation.options import Options
from gdmrg_jax.evaluation.protocols import PROTOCOLS
from gdmrg_jax.evaluation.scoring import (
    presence,
    scores_against_labels,
    scores_against_reports,
    with_intervals,
    wording_scores,
)
from gdmrg_jax.evaluation.text_metrics import report_statistics, scores_of
from gdmrg_jax.labeler import LABELS, Labeler


@dataclasses.dataclass(frozen=True)
class Scored:
    """A system's scores, and one row of details a case."""

    draws: dict[str, Any]
    details: pd.DataFrame

    @property
    def metrics(self) -> dict[str, Any]:
        return with_intervals(self.draws)


class Scorer:
    """Scores wording and findings on the cases with a reference, and all cases on `labels`."""

    def __init__(
        self,
        cases: pd.DataFrame,
        labels: pd.DataFrame,
        training: Sequence[str],
        labeler: Labeler,
        meteor: Meteor | None,
        options: Options,
        names: Sequence[str] = LABELS,
    ) -> None:
        self._labeler, self._meteor, self._uncertain = labeler, meteor, options.uncertain
        self._labels, self._index, self._names = labels, cases.index, names
        self._groups = subgroups(cases)
        self._has_reference = (cases["reference"] != "").to_numpy()
        references = cases["reference"][self._has_reference].tolist()
        self._references = {
            name: PROTOCOLS[name].references(references, training) for name in options.protocols
        }
        self._true = presence(labeler(references), options.uncertain, names)
        patients = cases["patient"].to_numpy(str)
        self._all = Bootstrap(patients, options.resamples, options.seed)
        self._referenced = self._all
        if references and len(references) < len(cases):
            patients = patients[self._has_reference]
            self._referenced = Bootstrap(patients, options.resamples, options.seed)

    def __call__(self, reports: Sequence[str]) -> Scored:
        predicted = presence(self._labeler(reports), self._uncertain, self._names)
        details = pd.DataFrame({"generated": reports}, index=self._index)
        details["generated_findings"] = _names(predicted)
        metrics: dict[str, Any] = {
            "distinct_reports": distinct_reports(reports),
            "empty_reports": sum(not text.strip() for text in reports),
            "mean_words": float(np.mean([len(text.split()) for text in reports])),
        }
        if self._has_reference.any():
            rows = self._index[self._has_reference]
            details["reference_findings"] = pd.Series(_names(self._true), rows)
            metrics["text"] = {}
            for name in self._references:
                metrics["text"][name], by_case = self._wording(name, details["generated"][rows])
                for metric in ("bleu_4", "rouge_l", "cider"):
                    details[f"{name}_{metric}"] = pd.Series(by_case[metric].round(6), rows)
            metrics["clinical"] = scores_against_reports(
                predicted[self._has_reference], self._true, self._referenced
            )
        labels = self._labels[[name for name in self._labels if name in predicted]]
        if len(labels.columns):
            details["data_set_labels"] = _names(labels == 1)
            metrics["data_set_labels"] = scores_against_labels(predicted, labels, self._all)
        metrics["subgroups"] = {
            " ".join(group): self._within(members, details, predicted, labels)
            for group, members in self._groups.items()
        }
        return Scored(metrics, details)

    def _within(
        self, members: np.ndarray, details: pd.DataFrame, said: pd.DataFrame, labels: pd.DataFrame
    ) -> dict[str, Any]:
        """One sub-population's main scores."""
        scores: dict[str, Any] = {"cases": int(members.sum())}
        if (inside := members[self._has_reference, None]).any():
            column = details[f"{next(iter(self._references))}_rouge_l"]
            scores["rouge_l"] = self._all.mean(np.where(members, column, np.nan))
            sides = said[self._has_reference] & inside, self._true & inside
            scores["clinical_f1"] = scores_against_reports(*sides, self._referenced)["micro_f1"]
        if len(labels.columns):
            known = labels.where(np.broadcast_to(members[:, None], labels.shape))
            scores["label_f1"] = scores_against_labels(said, known, self._all)["micro_f1"]
        return scores

    def _wording(
        self, protocol: str, reports: pd.Series
    ) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
        generated = PROTOCOLS[protocol].generated(reports.tolist())
        statistics = report_statistics(generated, self._references[protocol])
        scores = wording_scores(statistics, self._referenced)
        if self._meteor:
            score = self._meteor(generated, self._references[protocol])
            scores["meteor"] = np.array([score])  # too slow to resample
        return scores, scores_of(statistics)


def _names(present: pd.DataFrame) -> list[str]:
    return ["|".join(present.columns[row]) for row in present.to_numpy(bool)]
