"""Scores of one set of reports, each with its patient-level interval."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float, Int8

from agira_jax.core.statistics import Bootstrap, Estimate, interval
from gdmrg_jax.evaluation.clinical import MEASURES, averages, measures, outcomes, shuffled
from gdmrg_jax.evaluation.text_metrics import scores_of
from gdmrg_jax.labeler import CHEXPERT_LABELS, LABELS, POSITIVE, UNCERTAIN, UNLABELLED

# The findings of the CheXpert competition, which many papers score apart.
FIVE_FINDINGS = ("cardiomegaly", "edema", "consolidation", "atelectasis", "pleural effusion")


def presence(states: Int8[np.ndarray, "reports 18"], uncertain: str) -> pd.DataFrame:
    """Returns whether each report states each finding that the labeler knows."""
    present = (states == POSITIVE) | ((states == UNCERTAIN) & (uncertain == "positive"))
    return pd.DataFrame(present, columns=list(LABELS)).loc[:, (states != UNLABELLED).any(axis=0)]


def wording_scores(
    statistics: Float[np.ndarray, "reports 13"], bootstrap: Bootstrap
) -> dict[str, Estimate]:
    """BLEU, ROUGE-L and CIDEr. CIDEr's word weights stay those of the whole split."""
    return _intervals(scores_of(bootstrap.total(statistics)))


def scores_against_reports(
    predicted: pd.DataFrame, true: pd.DataFrame, bootstrap: Bootstrap
) -> dict[str, Any]:
    """Clinical scores, averaged over the 14 CheXpert labels as is usual, and for each finding."""
    labels = list(predicted.columns)
    counts = outcomes(predicted.to_numpy(bool), true[labels].to_numpy(bool))
    totals = bootstrap.total(counts)
    usual, five = ([labels.index(n) for n in names] for names in (CHEXPERT_LABELS, FIVE_FINDINGS))
    by_example = bootstrap.mean(measures(counts[:, usual].sum(axis=1)))
    return {
        **_intervals(averages(totals[:, usual], by_example)),
        "five_findings": _intervals(averages(totals[:, five])),
        "findings": _by_finding(labels, totals),
    }


def scores_against_labels(
    predicted: pd.DataFrame, labels: pd.DataFrame, bootstrap: Bootstrap
) -> dict[str, Any]:
    """Clinical scores against 1, 0 or NaN (unknown), and those of the same reports shuffled."""
    is_known = labels.notna().to_numpy()
    stated = predicted[labels.columns].to_numpy(bool) & is_known
    totals = bootstrap.total(outcomes(stated, (labels == 1).to_numpy()))
    return {
        **_intervals(averages(totals)),
        "findings": _by_finding(list(labels.columns), totals),
        "shuffled": _intervals(averages(shuffled(totals, bootstrap.total(is_known)))),
    }


def _by_finding(labels: Sequence[str], totals: np.ndarray) -> dict[str, dict[str, Any]]:
    # Where neither side has a positive there is nothing to be right or wrong about.
    draws = np.where(totals.sum(axis=-1, keepdims=True) > 0, measures(totals), np.nan)
    return {
        label: {
            "positives": int(totals[0, index, 2]),
            "predicted": int(totals[0, index, 1]),
            **_intervals(dict(zip(MEASURES, draws[:, index].T, strict=True))),
        }
        for index, label in enumerate(labels)
    }


def _intervals(draws: Mapping[str, np.ndarray]) -> dict[str, Estimate]:
    return {name: interval(values) for name, values in draws.items()}
