"""The plots and the examples of the audit's page."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from agira_jax.analysis.cohort import Cohort, Rows
from agira_jax.analysis.measurements import unframed
from agira_jax.analysis.strata import TERTILES
from agira_jax.core.dataset.folder import Dataset
from agira_jax.core.pages.pictures import overlay
from agira_jax.core.pages.plots import literal, new_figure
from agira_jax.core.statistics import interval
from agira_jax.fractal import Settings, gradient_energy
from agira_jax.fractal.radiograph import Radiograph

_COLOURS = {
    "image": "C7",
    "thorax": "C5",
    "lungs": "C4",
    "left_lung": "C0",
    "right_lung": "C2",
    "heart": "C3",
}


def scaling_figure(cohort: Cohort) -> Figure:
    """Figure 6b and 6c, with the partition function's fit between them."""
    fits, table = [each.fits for each in cohort.measurements], cohort.descriptors
    outlined = [name for name in _COLOURS if (name, "box_dimension") in table]
    figure, panels = new_figure(3 if outlined else 2)
    for name in outlined:
        boundaries = [each.boundaries[name] for each in fits if name in each.boundaries]
        counts = np.median([each.counts for each in boundaries], 0)
        _fitted(panels[0], boundaries[0].sizes, counts, name)
        panels[0].set(title="Boundary", ylabel="median occupied boxes")
    for name in (name for name in _COLOURS if (name, "width") in table):
        spectra = [each.textures.get(name) for each in fits]
        known = [each for each in spectra if each]
        log_z = np.nanmedian([each.sequences[0, -1] for each in known], 0)
        _fitted(panels[-2], known[0].sizes, np.exp(log_z), name)
        gap = np.full_like(known[0].f, np.nan)
        heights = np.array([each.f if each else gap for each in spectra])
        ends = [interval(cohort.bootstrap.median(column)) for column in heights.T]
        alpha, colour = np.nanmedian([each.alpha for each in known], 0), _COLOURS[name]
        panels[-1].plot(alpha, [e.value for e in ends], "o-", color=colour, markersize=4)
        low, high = [end.low for end in ends], [end.high for end in ends]
        panels[-1].fill_between(alpha, low, high, color=colour, alpha=0.2, linewidth=0)
    panels[-2].set(title="Texture", ylabel="median Z at q = 2")
    panels[-1].set(title="Spectrum", xlabel=r"$\alpha$", ylabel=r"$f(\alpha)$")
    return figure


def _fitted(panel: Axes, sizes: tuple[int, ...], values: np.ndarray, name: str) -> None:
    slope, intercept = np.polyfit(np.log(sizes), np.log(values), 1)
    label = f"{name.replace('_', ' ')}, slope {slope:.2f}"
    panel.loglog(sizes, values, "o", color=_COLOURS[name], markersize=4, label=label)
    panel.loglog(sizes, np.exp(intercept) * np.array(sizes) ** slope, color=_COLOURS[name], lw=1)
    panel.set_xticks(sizes, map(str, sizes))
    panel.minorticks_off()
    panel.set_xlabel("box size, pixels")
    panel.legend(fontsize=7)


def strata_figure(rows: Rows, models: list[str]) -> Figure:
    tasks = list(dict.fromkeys(row["task"] for row in rows))
    figure, panels = new_figure(len(tasks))
    for panel, task in zip(panels, tasks, strict=True):
        chosen = [row for row in rows if row["task"] == task and row["model"] in models]
        for index, row in enumerate(chosen):
            x, cells = np.arange(len(TERTILES)) + 0.06 * index, [row[name] for name in TERTILES]
            panel.plot(x, [cell.value for cell in cells], "o-", label=literal(row["model"]))
            panel.vlines(x, [c.low for c in cells], [c.high for c in cells], color=f"C{index}")
        panel.set_xticks(range(len(TERTILES)), TERTILES)
        panel.set(xlabel="tertile of the spectrum's width", ylabel=task.replace("_", " "))
        panel.legend(fontsize=7).set_in_layout(False)
    return figure


def example_pictures(
    dataset: Dataset, rows: np.ndarray, supports: list[str], cohort: Cohort
) -> list[tuple[np.ndarray, str]]:
    """The gradient energy of four cases, evenly spaced in rank from narrow spectra to wide."""
    widths = cohort.widths
    order, pictures = np.argsort(widths)[: np.isfinite(widths).sum()], []
    for part in np.array_split(order, 4):
        if len(part):
            case = part[len(part) // 2]
            radiograph = Radiograph(*unframed(dataset, rows[case]))
            pixels, mask = radiograph.view(supports[case], Settings.side)
            # The root keeps a few strong edges from hiding the rest.
            picture = overlay(pixels, np.sqrt(gradient_energy(pixels)) * mask)
            pictures.append(
                (picture, f"Gradient energy, {supports[case]}: width {widths[case]:.3f}")
            )
    return pictures
