"""Each finding against its negation, and each class against the others (Table 6)."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from jaxtyping import Float
from sklearn.metrics import precision_recall_curve

from agira_jax.core.statistics import Bootstrap
from agira_jax.core.statistics.estimate import Draws
from agira_jax.evaluation.classes import Classes
from agira_jax.evaluation.measures import Measure, Measures, Scored

Values = Float[np.ndarray, " cases"]

_FOLDS = 10


def best_threshold(margins: Values, truth: Values) -> float:
    """The cut with the highest F1, halfway to the next lower score. 0 if a class is missing."""
    known = ~np.isnan(truth)
    if len(set(truth[known])) < 2:
        return 0.0
    precision, recall, cuts = precision_recall_curve(truth[known], margins[known])
    best = np.argmax((precision * recall / np.maximum(precision + recall, 1e-12))[:-1])
    return float((np.float64(cuts[best]) + cuts[max(best - 1, 0)]) / 2)


def cross_validated_thresholds(
    margins: Values, truth: Values, patients: np.ndarray, seed: int
) -> Values:
    """For each case, the best cut on the nine tenths of the patients that are not in its fold."""
    names, patient = np.unique(patients, return_inverse=True)
    fold = np.random.default_rng(seed).permutation(len(names))[patient] % _FOLDS
    cuts = [best_threshold(margins[fold != k], truth[fold != k]) for k in range(_FOLDS)]
    return np.array(cuts)[fold]


def score_findings(
    margins: Float[np.ndarray, "cases findings"],
    labels: pd.DataFrame,
    thresholds: Mapping[str, float | Values],
    bootstrap: Bootstrap,
) -> Scored:
    """AUC, accuracy and F1 of each finding, and their means over the findings.

    A margin is the cosine with the finding's prompts less that with its negation's. Chance for
    accuracy and F1 is the best constant answer.
    """
    scored = Scored()
    by_metric: dict[str, dict[str, Measure]] = {"auc": {}, "accuracy": {}, "f1": {}}
    for name, margin in zip(labels, margins.T, strict=True):
        truth, called = labels[name].to_numpy(), margin >= thresholds[name]
        share = float(np.nanmean(truth))
        tallies = np.column_stack([1 - abs(called - truth), 2 * called * truth, called + truth])
        correct, doubled_hits, sizes = bootstrap.mean(tallies).T
        by_metric["auc"][name] = Measure(bootstrap.auc(margin, truth), 0.5)
        by_metric["accuracy"][name] = Measure(correct, max(share, 1 - share))
        f1 = doubled_hits / np.where(sizes > 0, sizes, np.nan)
        by_metric["f1"][name] = Measure(f1, 2 * share / (1 + share))
        scored.columns[f"{name}: label"] = truth
        scored.columns[f"{name}: margin"] = margin
        scored.columns[f"{name}: predicted"] = called.astype(int)
    for metric, measures in by_metric.items():
        draws = np.column_stack([measure.draws for measure in measures.values()])
        chance = float(np.mean([measure.chance for measure in measures.values()]))
        scored.measures["zero_shot", f"mean_{metric}"] = Measure(_mean_of_defined(draws), chance)
        scored.measures |= {("zero_shot", metric, name): each for name, each in measures.items()}
    return scored


def score_classes(
    scores: Float[np.ndarray, "cases classes"], classes: Classes, bootstrap: Bootstrap
) -> Scored:
    """Accuracy of the nearest class, and its mean over the classes."""
    predicted = scores.argmax(1)
    correct = np.where(classes.index >= 0, predicted == classes.index, np.nan)
    member = classes.index[:, None] == np.arange(len(classes.names))
    by_class = bootstrap.mean(np.where(member, correct[:, None], np.nan))
    even, largest = 1 / len(classes.names), float(member.sum(0).max() / member.sum())
    measures: Measures = {
        ("classes", "accuracy"): Measure(bootstrap.mean(correct), largest),
        ("classes", "balanced_accuracy"): Measure(_mean_of_defined(by_class), even),
        **{
            ("classes", "recall", name): Measure(draws, even)
            for name, draws in zip(classes.names, by_class.T, strict=True)
        },
    }
    columns = {"class": classes.column(classes.index), "predicted class": classes.column(predicted)}
    return Scored(measures, columns)


def _mean_of_defined(draws: Draws) -> Draws:
    """A resample may lose every case of a rare finding; its mean is then over the rest."""
    return pd.DataFrame(draws).mean(axis=1).to_numpy()
