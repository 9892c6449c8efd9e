"""A fine-tuning's report.html and results.tex."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.metrics import precision_recall_curve, roc_curve

from agira_jax.core.pages.latex import write_latex
from agira_jax.core.pages.page import Page
from agira_jax.core.pages.plots import literal, new_figure
from agira_jax.core.statistics import Estimate

_AREAS = {"zero_shot": "Zero-shot AUC", "finetuned": "Fine-tuned AUC", "difference": "Difference"}
_RATES = {"auprc": "AUPRC", "sensitivity": "Sensitivity", "specificity": "Specificity"}


def area_table(metrics: Mapping[str, Any]) -> pd.DataFrame:
    """Each label's AUC before and after, and their mean."""
    rows = [
        {"Label": name, "Positives": metrics["positives"][name]}
        | {title: _estimate(metrics[key]["auc"][name]) for key, title in _AREAS.items()}
        for name in metrics["finetuned"].get("auc", ())
    ]
    if len(rows) > 1:
        means = {title: _estimate(metrics[key]["mean_auc"]) for key, title in _AREAS.items()}
        rows.append({"Label": "Mean", "Positives": "", **means})
    return pd.DataFrame(rows, columns=["Label", "Positives", *_AREAS.values()])


def write_pages(
    folder: Path,
    metrics: Mapping[str, Any],
    labels: pd.DataFrame,
    after: np.ndarray,
    before: np.ndarray,
) -> None:
    """`after` and `before` are the logits of the cases that `labels` describes."""
    about = f"{metrics['cases']:,} {metrics['split']} studies of {metrics['patients']:,} patients"
    caption = (
        f"Fine-tuning ({metrics['method']}), on {about}. Brackets: 95% intervals over patients."
    )
    write_latex(folder / "results.tex", area_table(metrics), caption)
    page, tuned = Page("Fine-tuning", f"{metrics['method']}; {about}"), metrics["finetuned"]
    page.note("Research software, not for diagnosis.")
    if metrics["split"] != "test":
        page.note("There is no test split. These cases shaped the model, so it looks too good.")
    if unscored := metrics["one_class_only"]:
        page.note(f"Not scored, with one class only among these cases: {', '.join(unscored)}.")
    page.heading("Scores")
    page.table(area_table(metrics), caption)
    names = list(tuned.get("auc", ()))
    rows = [
        {"Label": name, "Trained on": metrics["training_positives"][name]}
        | {title: _estimate(tuned[key][name]) for key, title in _RATES.items()}
        | {"Brier": _estimate(tuned["brier"][name]), "Fitted on": metrics["calibrated_on"][name]}
        for name in names
    ]
    page.table(
        rows, "With each label's training positives, and the splits that fitted its threshold."
    )
    if names:
        page.heading("Learning curve")
        page.figure(
            _curve(metrics["learning_curve"]),
            "The linear probe, with so many positives and negatives for each label. Bars: the "
            "deviation over five draws of those cases.",
        )
        page.heading("ROC and precision-recall curves")
        page.figure(_areas(names, labels, {"zero-shot": before, "fine-tuned": after}))
    if metrics["method"] != "probe":
        page.link("The curves of training", "run/report.html")
    page.settings(metrics["settings"])
    page.write(folder / "report.html")


def _estimate(cell: Mapping[str, Any]) -> Estimate:
    return Estimate.from_json({end: cell[end] for end in ("value", "low", "high")})


def _curve(points: Sequence[Mapping[str, Any]]) -> Figure:
    figure, (panel,) = new_figure()
    table = pd.DataFrame(points)
    panel.errorbar(table.index, table["mean_auc"], table["sd"], marker="o")
    panel.axhline(table["mean_auc"][0], color="grey", linestyle=":", label="zero-shot")
    panel.set_xticks(table.index, table["shots"])
    panel.set(xlabel="shots", ylabel="mean AUC")
    panel.legend()
    return figure


def _areas(names: Sequence[str], labels: pd.DataFrame, logits: Mapping[str, np.ndarray]) -> Figure:
    figure, panels = new_figure(2 * len(names), columns=4)
    for name, first, second in zip(names, panels[::2], panels[1::2], strict=True):
        known = labels[name].notna().to_numpy()
        for title, values in logits.items():
            pair = labels[name][known], values[known, labels.columns.get_loc(name)]
            first.plot(*roc_curve(*pair)[:2], label=title)
            second.step(*precision_recall_curve(*pair)[1::-1], where="post")
        first.set(title=literal(name), xlabel="1 - specificity", ylabel="sensitivity")
        second.set(title=literal(name), xlabel="recall", ylabel="precision", ylim=(0, 1.03))
    panels[0].legend()
    return figure
