"""An evaluation's report.html."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from agira_jax.core.dataset.folder import Dataset
from agira_jax.core.pages.files import plain
from agira_jax.core.pages.page import Card, Page
from agira_jax.core.pages.pictures import overlay
from agira_jax.core.pages.plots import literal, new_figure
from gdmrg_jax.evaluation.analyses import weight_similarity
from gdmrg_jax.evaluation.options import Options
from gdmrg_jax.evaluation.systems import Reports
from gdmrg_jax.evaluation.tables import NOTICE, tables

_EXAMPLES = 12
_PASSAGES = {
    "generated": "Generated",
    "reference": "Reference",
    "generated_findings": "Findings, generated",
    "reference_findings": "Findings, reference",
    "data_set_labels": "Data set's labels",
    "disagreements": "Report and classifier differ on",
}


def write_page(
    path: Path,
    metrics: Mapping[str, Any],
    details: pd.DataFrame,
    reports: Reports,
    dataset: Dataset | None,
    constant: str,
    options: Options,
) -> None:
    """Writes the page. Without `options.examples` it holds no image, report or identifier."""
    metrics = plain(metrics)
    settings = metrics["settings"]
    page = Page("Generated reports", f"{settings['data']}, split {settings['split']}")
    page.note(
        f"{NOTICE} The constant report is one report given to every image: a system that does not "
        "beat it has shown nothing. Brackets hold 95% intervals over patients."
    )
    if metrics["caveat"]:
        page.note(metrics["caveat"])
    for table in tables(metrics):
        if not table.detail:
            page.heading(table.title)
        caption = f"{table.title}. {table.caption}" if table.detail else table.caption
        page.table(table.rows, caption)
    if scores := metrics.get("clinical") or metrics.get("data_set_labels"):
        page.heading("Findings at a glance")
        page.figure(_findings_figure(scores["findings"]), "Findings that occur on either side.")
    if hasattr(reports.model, "blueprint") and (found := weight_similarity(reports.model)):
        page.heading("The graph and the classifier")
        page.figure(
            _graph_figure(reports.model.labels, *found),
            "Left: the labels that the graph joins. Right: the cosines of the weights that TKI "
            "gives their positive states. Joined labels should have similar weights.",
        )
    if options.examples:
        page.heading("Examples")
        page.cards([Card("The constant report", None, [("Every image", constant)])])
        heat = " Colour shows where the model attended." if reports.results else ""
        page.text(f"Cases drawn at random.{heat}")
        drawn = np.random.default_rng(options.seed).permutation(len(details))[:_EXAMPLES]
        page.cards([_card(dataset, details, reports.results, position) for position in drawn])
    page.settings(settings)
    page.write(path)


def _card(
    dataset: Dataset | None, details: pd.DataFrame, results: Mapping[int, Any], position: int
) -> Card:
    case, row, pixels = details.iloc[position], details.index[position], None
    if dataset:
        heat = getattr(results.get(row), "attention", None)
        extent = getattr(results.get(row), "view_box", (0.0, 0.0, 1.0, 1.0))
        pixels = overlay(dataset.pixels(row), heat, extent=extent, size=288)
    passages = [
        (title, (text if column in ("generated", "reference") else text.replace("|", ", ")))
        for column, title in _PASSAGES.items()
        if isinstance(text := case.get(column), str)
    ]
    return Card(f"Study {case['study']}", pixels, [(t, text or "none") for t, text in passages])


def _findings_figure(findings: Mapping[str, Mapping[str, Any]]) -> Figure:
    shown = {label: found for label, found in findings.items() if found["f1"]["value"] is not None}
    figure, (counts, scores) = new_figure(panels=2, columns=2)
    figure.set_size_inches(9, 1.4 + 0.27 * len(shown))
    rows = np.arange(len(shown))
    for shift, key, name in ((-0.2, "positives", "true"), (0.2, "predicted", "generated")):
        counts.barh(rows + shift, [found[key] for found in shown.values()], 0.4, label=name)
    value, low, high = (
        np.array([found["f1"][end] for found in shown.values()], float)
        for end in ("value", "low", "high")
    )
    scores.hlines(rows, low, high)
    scores.plot(value, rows, "o")
    limits = (len(shown) - 0.4, -0.6)
    counts.set(yticks=rows, yticklabels=list(map(literal, shown)), xlabel="cases", ylim=limits)
    scores.set(yticks=rows, yticklabels=[], xlabel="F1", xlim=(-0.03, 1.03), ylim=limits)
    counts.legend()
    return figure


def _graph_figure(labels: Sequence[str], cosines: np.ndarray, links: np.ndarray) -> Figure:
    figure, panels = new_figure(panels=2, columns=2)
    figure.set_size_inches(11, 5.2)
    names, places = list(map(literal, labels)), range(len(labels))
    for panel, values in zip(panels, (links, cosines), strict=True):
        drawn = panel.imshow(values, cmap="RdBu_r", vmin=-1, vmax=1)
        panel.set_xticks(places, names, rotation=90)
        panel.set_yticks(places, names if panel is panels[0] else [""] * len(names))
        panel.grid(False)
    figure.colorbar(drawn, ax=panels[1], shrink=0.8)
    return figure
