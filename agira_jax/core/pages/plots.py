"""Matplotlib figures in the pages' style. They use no global state and need no display."""

import math

from matplotlib.axes import Axes
from matplotlib.figure import Figure


def new_figure(panels: int = 1, columns: int = 3) -> tuple[Figure, list[Axes]]:
    """Returns a figure and its panels, row by row."""
    columns = min(columns, panels)
    rows = math.ceil(panels / columns)
    width, height = (3.7, 2.9) if columns > 2 else (5.0, 3.8)
    figure = Figure(figsize=(width * columns, height * rows), layout="constrained")
    axes = [figure.add_subplot(rows, columns, index + 1) for index in range(panels)]
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
        panel.grid(alpha=0.25)
        panel.tick_params(labelsize=8)
    return figure, axes


def literal(text: str) -> str:
    """Keeps Matplotlib from reading a user's dollar signs as mathematics."""
    return text.replace("$", r"\$")
