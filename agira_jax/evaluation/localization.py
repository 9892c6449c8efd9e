"""How much of the attention falls on the lesions (Section 3.4, Table 23)."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float

from agira_jax.core.statistics import Bootstrap
from agira_jax.evaluation.measures import Measure, Scored, spread
from agira_jax.fractal import attention_concentration
from agira_jax.fractal.resizing import resize_image

Corners = Sequence[float]

_SIDE = 224


def localize(
    attention: Float[np.ndarray, "grid grid"], view: Corners, boxes: Sequence[Corners]
) -> list[float]:
    """One image's BAR (Eq. 44), CR (Eq. 45), share of area in boxes, D1, D2 and FCI.

    The map covers `view`. Padding around the image counts as neither mass nor area. BAR and CR are
    NaN if no box is in view.
    """
    image = covered([(0, 0, 1, 1)], view)
    lesions = covered(boxes, view) & image
    mass = resize_image(attention.astype(np.float64), _SIDE).clip(0) * image
    bar = mass[lesions].sum() / mass.sum() if lesions.any() else np.nan
    area = lesions.sum() / image.sum() if lesions.any() else np.nan
    concentration = attention_concentration(attention)
    return [bar, bar / area, area, concentration.d1, concentration.d2, concentration.fci]


def covered(
    boxes: Sequence[Corners], view: Corners, side: int = _SIDE
) -> Bool[np.ndarray, "side side"]:
    """The cells of a lattice over `view` that lie in any box."""
    steps = (np.arange(side) + 0.5) / side
    x, y = view[0] + steps * (view[2] - view[0]), view[1] + steps * (view[3] - view[1])
    inside = np.zeros((side, side), bool)
    for x0, y0, x1, y1 in boxes:
        inside |= np.outer((y0 <= y) & (y < y1), (x0 <= x) & (x < x1))
    return inside


def score_attention(
    per_image: Float[np.ndarray, "images 6"], members: np.ndarray, count: int, bootstrap: Bootstrap
) -> Scored:
    """Summarises `localize` over `members`. Chance is what uniform attention scores."""
    bar, cr, area, d1, d2, fci = spread(per_image, members, count).T
    chance = float(bootstrap.mean(area)[0])
    return Scored(
        {
            ("attention", "bar"): Measure(bootstrap.mean(bar), chance),
            ("attention", "cr"): Measure(bootstrap.mean(cr), 1.0),
            ("attention", "median_d1"): Measure(bootstrap.median(d1), 2.0),
            ("attention", "median_d2"): Measure(bootstrap.median(d2), 2.0),
            ("attention", "median_fci"): Measure(bootstrap.median(fci), 0.0),
            ("attention", "fci_cr_spearman"): Measure(bootstrap.spearman(fci, cr), 0.0),
        },
        {"bar": bar, "cr": cr, "attention d1": d1, "attention d2": d2, "fci": fci},
    )
