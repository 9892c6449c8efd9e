"""Scores of one set of reports, as nested draws of one bootstrap, so that systems are paired."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float, Int8

from agira_jax.core.statistics import Bootstrap, interval
from agira_jax.core.statistics.estimate import Draws
from gdmrg_jax.evaluation.clinical import MEASURES, averages, measures, outcomes, shuffled
from gdmrg_jax.evaluation.text_metrics import scores_of
from gdmrg_jax.labeler import CHEXPERT_LABELS, LABELS, POSITIVE, UNCERTAIN, UNLABELLED

# The findings of the CheXpert competition, which many papers score apart.
FIVE_FINDINGS = ("cardiomegaly", "edema", "consolidation", "atelectasis", "pleural effusion")


def presence(
    states: Int8[np.ndarray, "reports labels"], uncertain: str, labels: Sequence[str] = LABELS
) -> pd.DataFrame:
    """Returns whether each report states each finding that the labeler knows."""
    present = (states == POSITIVE) | ((states == UNCERTAIN) & (uncertain == "positive"))
    return pd.DataFrame(present, columns=list(labels)).loc[:, (states != UNLABELLED).any(axis=0)]


def wording_scores(
    statistics: Float[np.ndarray, "reports 13"], bootstrap: Bootstrap
) -> dict[str, Draws]:
    """BLEU, ROUGE-L and CIDEr. CIDEr's word weights stay those of the whole split."""
    return scores_of(bootstrap.total(statistics))


def scores_against_reports(
    predicted: pd.DataFrame, true: pd.DataFrame, bootstrap: Bootstrap
) -> dict[str, Any]:
    """Clinical scores, over the 14 CheXpert labels or else a user's own, and for each finding."""
    labels = list(predicted.columns)
    counts = outcomes(predicted.to_numpy(bool), true[labels].to_numpy(bool))
    totals = bootstrap.total(counts)
    is_usual = set(CHEXPERT_LABELS) <= set(labels) <= set(LABELS)
    usual = [labels.index(name) for name in (CHEXPERT_LABELS if is_usual else labels)]
    five = [labels.index(name) for name in FIVE_FINDINGS if is_usual]
    by_example = bootstrap.mean(measures(counts[:, usual].sum(axis=1)))
    return {
        **averages(totals[:, usual], by_example),
        **({"five_findings": averages(totals[:, five])} if five else {}),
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
        **averages(totals),
        "findings": _by_finding(list(labels.columns), totals),
        "shuffled": averages(shuffled(totals, bootstrap.total(is_known))),
    }


def _by_finding(labels: Sequence[str], totals: np.ndarray) -> dict[str, dict[str, Any]]:
    # Where neither side has a positive there is nothing to be right or wrong about.
    draws = np.where(totals.sum(axis=-1, keepdims=True) > 0, measures(totals), np.nan)
    return {
        label: {
            "positives": int(totals[0, index, 2]),
            "predicted": int(totals[0, index, 1]),
            **dict(zip(MEASURES, draws[:, index].T, strict=True)),
        }
        for index, label in enumerate(labels)
    }


def with_intervals(scores: Any) -> Any:
    """Nested scores, with an `Estimate` in place of each array of draws."""
    if isinstance(scores, Mapping):
        return {name: with_intervals(value) for name, value in scores.items()}
    return interval(scores) if isinstance(scores, np.ndarray) else scores


def difference(first: Mapping[str, Any], second: Mapping[str, Any]) -> dict[str, Any]:
    """The paired difference of each array of draws that both have."""
    return {
        name: difference(value, second[name])
        if isinstance(value, Mapping)
        else value - second[name]
        for name, value in first.items()
        if name in second and isinstance(value, Mapping | np.ndarray)
    }
