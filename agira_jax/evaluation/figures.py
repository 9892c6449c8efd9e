"""The plots and the examples of the evaluation page."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.metrics import precision_recall_curve, roc_curve

from agira_jax.core.dataset.folder import REGIONS
from agira_jax.core.pages.page import Card
from agira_jax.core.pages.pictures import overlay
from agira_jax.core.pages.plots import literal, new_figure
from agira_jax.core.statistics.classification import reliability
from agira_jax.evaluation.benchmarks import ModelResult
from agira_jax.evaluation.dataset_embeddings import take
from agira_jax.evaluation.grounding import Lesions, lesion_maps
from agira_jax.evaluation.localization import localize
from agira_jax.evaluation.results import Evaluation

_EXAMPLES = 4


def roc_curves(evaluation: Evaluation) -> Figure:
    figure, panels = new_figure(len(evaluation.plan.findings))
    for panel, finding in zip(panels, evaluation.plan.findings, strict=True):
        truth = evaluation.plan.cases.labels[finding].dropna()
        for model in evaluation.models:
            margins = model.scored.columns[f"{finding}: margin"][truth.index]
            area = model.scored.measures["zero_shot", "auc", finding].draws[0]
            panel.plot(*roc_curve(truth, margins)[:2], label=literal(f"{area:.3f} {model.name}"))
        panel.plot([0, 1], [0, 1], ":", color="grey")
        _label(panel, finding, "false positive rate", "true positive rate", "lower right")
    return figure


def region_matrices(models: list[ModelResult]) -> Figure:
    figure, panels = new_figure(len(models))
    names = [region.replace("_", " ") for region in REGIONS]
    for panel, model in zip(panels, models, strict=True):
        measures = model.scored.measures
        shares = np.array([[measures["regions", a, b].draws[0] for b in REGIONS] for a in REGIONS])
        panel.imshow(shares, cmap="Blues", vmin=0, vmax=1)
        for (row, column), share in np.ndenumerate(shares):
            colour = "white" if share > 0.6 else "black"
            panel.text(column, row, f"{share:.2f}", ha="center", va="center", color=colour)
        panel.set_xticks(range(len(names)), names)
        panel.set_yticks(range(len(names)), names)
        panel.set(xlabel="report fragment", ylabel="image crop")
        panel.set_title(literal(model.name), fontsize=10)
        panel.grid(False)
    return figure


def retrieved_reports(evaluation: Evaluation) -> list[Card]:
    """Figure 5, for cases drawn at random: each image with the two nearest reports."""
    plan, model = evaluation.plan, evaluation.models[0]
    encoder, rows = model.matcher.encoder, plan.cases.rows
    chosen = _sample(plan.reported, evaluation.settings.seed)
    images = take(encoder.images(rows, evaluation.settings.crops), chosen)
    scores = model.matcher.scores(images, encoder.reports(rows[plan.reported]))
    cards = []
    for case, row in zip(chosen, scores, strict=True):
        rank = model.scored.columns["image_to_text rank"][case]
        passages = [(f"Own report, ranked {rank:g} of {len(row):,}", plan.cases.reports[case])]
        for place, found in enumerate(np.argsort(-row, kind="stable")[:2], 1):
            text = plan.cases.reports[plan.reported[found]]
            passages.append((f"Retrieved {place}, score {row[found]:.3f}", text))
        positive = plan.cases.labels.columns[plan.cases.labels.iloc[case] == 1]
        title = ", ".join(positive) or "No positive label"
        cards.append(Card(title, overlay(encoder.dataset.pixels(rows[case])), passages))
    return cards


def attention_maps(evaluation: Evaluation) -> list[tuple[np.ndarray, str]]:
    """Figure 7, for cases drawn at random: each model's attention under the lesion boxes."""
    rows, pictures = _sample(evaluation.plan.boxed, evaluation.settings.seed), []
    for model in evaluation.models:
        encoder = model.matcher.encoder
        maps, views = encoder.attention(rows), encoder.views(rows)
        for row, attention, view in zip(rows, maps, views, strict=True):
            boxes, pixels = encoder.dataset.lesion_boxes(row), encoder.dataset.pixels(row)
            picture = overlay(pixels, attention, extent=view, boxes=[box[1:] for box in boxes])
            lesions = ", ".join(dict.fromkeys(box.label for box in boxes))
            ratio = localize(attention, view, [box[1:] for box in boxes])[1]
            pictures.append((picture, f"{model.name}: {lesions}. CR {ratio:.2f}"))
    return pictures


def phrase_maps(evaluation: Evaluation, lesions: Lesions) -> list[tuple[np.ndarray, str]]:
    """Cases drawn at random: each model's map for a label, under that label's boxes."""
    chosen, pictures = _sample(np.arange(len(lesions.table)), evaluation.settings.seed, 8), []
    for model in evaluation.models:
        encoder = model.matcher.encoder
        maps, limits = lesion_maps(encoder, lesions), (0, 1) * encoder.model.maps_are_probabilities
        for case, row, label, boxes in lesions.table.iloc[chosen].itertuples():
            pixels, view = encoder.dataset.pixels(row), encoder.views(np.array([row]))[0]
            picture = overlay(pixels, maps[case], extent=view, boxes=boxes, limits=limits)  # type: ignore[arg-type]
            pictures.append((picture, f"{model.name}: {label}"))
    return pictures


def precision_curves(evaluation: Evaluation) -> Figure:
    figure, panels = new_figure(len(evaluation.plan.findings))
    for panel, finding in zip(panels, evaluation.plan.findings, strict=True):
        truth = evaluation.plan.cases.labels[finding].dropna()
        for model in evaluation.models:
            margins = model.scored.columns[f"{finding}: margin"][truth.index]
            area = model.scored.measures["zero_shot", "auprc", finding].draws[0]
            precision, recall, _ = precision_recall_curve(truth, margins)
            panel.step(recall, precision, where="post", label=literal(f"{area:.3f} {model.name}"))
        panel.axhline(truth.mean(), linestyle=":", color="grey")
        _label(panel, finding, "recall", "precision", "upper right")
    return figure


def calibration_curves(evaluation: Evaluation) -> Figure:
    figure, panels = new_figure(len(evaluation.plan.findings))
    for panel, finding in zip(panels, evaluation.plan.findings, strict=True):
        truth = evaluation.plan.cases.labels[finding].to_numpy()
        for model in evaluation.models:
            given, seen, counts = reliability(
                model.scored.columns[f"{finding}: probability"], truth
            )
            state = "" if model.matcher.calibrations[finding].slope else ", not calibrated"
            (line,) = panel.plot(given, seen, label=literal(model.name + state))
            panel.scatter(given, seen, 4 + 150 * counts / counts.sum(), color=line.get_color())
        panel.plot([0, 1], [0, 1], ":", color="grey")
        _label(panel, finding, "probability", "share with the finding", "upper left")
    return figure


def _label(panel: Axes, title: str, across: str, up: str, corner: str) -> None:
    panel.set_title(literal(title), fontsize=10)
    panel.set_xlabel(across, fontsize=8)
    panel.set_ylabel(up, fontsize=8)
    panel.legend(fontsize=7, loc=corner).set_in_layout(False)  # type: ignore[call-overload]


def _sample(members: np.ndarray, seed: int, count: int = _EXAMPLES) -> np.ndarray:
    return np.random.default_rng(seed).choice(members, min(count, len(members)), False)
