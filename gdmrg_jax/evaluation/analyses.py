"""What only a model can show: its agreement with itself, its grounding and its graph's weights."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float

from agira_jax.core.dataset.folder import Dataset
from agira_jax.core.statistics import Bootstrap
from agira_jax.core.statistics.pointing import own_and_shuffled
from gdmrg_jax.evaluation.options import Options
from gdmrg_jax.labeler import POSITIVE, SYNONYMS
from gdmrg_jax.model.graph import adjacency
from gdmrg_jax.model.tki import Tki


def agreement(results: Mapping[int, Any], cases: pd.DataFrame, options: Options) -> np.ndarray:
    """The share of the reports whose positive findings are exactly the classifier's."""
    agrees = [not results[row].disagreements for row in cases.index]
    return Bootstrap(cases["patient"], options.resamples, options.seed).mean(agrees)


def grounding(
    results: Mapping[int, Any], dataset: Dataset, cases: pd.DataFrame, options: Options
) -> dict[str, Any]:
    """For each label with boxes: whether the map of the sentence that states it points at one."""
    found: dict[str, list[tuple[int, np.ndarray, list[Any]]]] = {}
    for row in cases.index:
        boxes: dict[str, list[Any]] = {}
        for box in dataset.lesion_boxes(row):
            name = box.label.removeprefix("left ").removeprefix("right ")
            boxes.setdefault(SYNONYMS.get(name, name), []).append(box[1:])
        for label, own in boxes.items():
            stating = [s for s in results[row].sentences if s.labels.get(label) == "positive"]
            found.setdefault(label, []).extend((row, s.attention, own) for s in stating[:1])
    scores = {}
    for label in sorted(filter(found.get, found)):
        rows, maps, edges = zip(*found[label], strict=True)
        views = np.array([results[row].view_box for row in rows])
        bootstrap = Bootstrap(cases.loc[list(rows), "patient"], options.resamples, options.seed)
        own, shuffled = bootstrap.mean(own_and_shuffled(np.array(maps), views, edges)[:, 0]).T
        scores[label] = {"cases": len(rows), "pointing": own, "shuffled": shuffled}
    return scores


def weight_similarity(model: Any) -> tuple[Float[np.ndarray, "C C"], np.ndarray] | None:
    """The cosines of the labels' weights for "positive" against the other states, and the graph."""
    config, sizes = model.config, model.blueprint.architecture
    if not config.graph.enabled:
        return None
    count, params = len(sizes.labels), model.variables["params"]["classifier"]["tki"]
    tki = Tki(config.graph, sizes.edges, sizes.embedding_width, config.classifier.width, count)
    weights = np.asarray(tki.apply({"params": params}, False))
    contrasts = weights[:, POSITIVE] - weights.mean(1)
    contrasts /= np.maximum(np.linalg.norm(contrasts, axis=1, keepdims=True), 1e-12)
    return contrasts @ contrasts.T, adjacency(sizes.edges, count, 1)
