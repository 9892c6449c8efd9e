"""The page of a run folder."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from agira_jax.core.errors import UserError
from agira_jax.core.pages.page import Page
from agira_jax.core.pages.plots import literal, new_figure
from agira_jax.core.training.records.metrics_log import read_metrics

_MOST_MARKERS = 30
_SMOOTH_FROM = 200


def training_page(run: str | Path, title: str = "Training run") -> Path:
    """Writes `report.html` into a run folder, with a curve for each number that it logged."""
    folder = Path(run)
    if not (folder / "config.json").is_file():
        raise UserError(f"{folder} is not a run folder: it has no config.json")
    curves = _read_curves(folder)
    last = max((int(curve.index[-1]) for curve in curves.values()), default=0)
    page = Page(title, f"{folder.resolve().name}, up to step {last}")
    if (folder / "evaluation" / "report.html").exists():
        page.link("The finished model's evaluation", "evaluation/report.html")
    validation = {name: curve for name, curve in curves.items() if name.startswith("val")}
    training = {name: curve for name, curve in curves.items() if name not in validation}
    for heading, group in (("Validation", validation), ("Training", training)):
        if group:
            page.heading(heading)
            page.figure(_plot(group), f"{heading} metrics against the step.")
            page.table([_summary(name, curve) for name, curve in group.items()])
    if not curves:
        page.note("No step has been logged yet.")
    page.heading("Settings")
    page.settings(json.loads((folder / "config.json").read_text("utf-8")), "config.json")
    return page.write(folder / "report.html")


def _read_curves(folder: Path) -> dict[str, pd.Series]:
    points: dict[str, dict[int, float]] = {}
    for record in read_metrics(folder):
        for name, value in record.items():
            if name != "step" and type(value) in (int, float):
                points.setdefault(name, {})[record["step"]] = value
    names = sorted(points, key=lambda name: name != "loss")
    return {name: pd.Series(points[name], dtype=float).sort_index() for name in names}


def _plot(curves: dict[str, pd.Series]) -> Figure:
    figure, panels = new_figure(len(curves))
    for panel, (name, curve) in zip(panels, curves.items(), strict=True):
        if len(curve) >= _SMOOTH_FROM:
            panel.plot(curve, color="C0", alpha=0.25, linewidth=0.8)
            curve = curve.rolling(len(curve) // 50, center=True, min_periods=1).mean()
        panel.plot(curve, color="C0", marker="." if len(curve) <= _MOST_MARKERS else "")
        panel.set_title(literal(name), fontsize=10)
        panel.set_xlabel("step", fontsize=8)
    return figure


def _summary(name: str, curve: pd.Series) -> dict[str, str]:
    def at(position: int | np.intp) -> str:
        return f"{curve.iloc[position]:.4g} (step {curve.index[position]})"

    values = curve.to_numpy()
    lowest, highest = at(values.argmin()), at(values.argmax())
    return {"Metric": name, "First": at(0), "Last": at(-1), "Lowest": lowest, "Highest": highest}
