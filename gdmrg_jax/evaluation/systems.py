"""The reports of each system that is scored: a model's, or those in a table."""

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pandas as pd

from agira_jax.core.console import say, track
from agira_jax.core.dataset.folder import Dataset
from gdmrg_jax.data.study import companions
from gdmrg_jax.evaluation.options import Options
from gdmrg_jax.evaluation.predictions import read_predictions

_CHUNK = 256


class Writer(Protocol):
    """What `gdmrg_jax.load` returns, as far as an evaluation needs it."""

    def generate(self, images: Sequence[np.ndarray]) -> Sequence[Any]: ...


Source = Writer | str | os.PathLike[str]


@dataclasses.dataclass(frozen=True)
class Reports:
    """One system's text for each case that it answers, and a model's whole results."""

    name: str
    texts: pd.Series
    settings: dict[str, Any]
    results: dict[int, Any] = dataclasses.field(default_factory=dict)
    model: Any = None


def reports_of(source: Source, dataset: Dataset, cases: pd.DataFrame, options: Options) -> Reports:
    """Reads a table, or has a model write."""
    if isinstance(source, str | os.PathLike):
        path, how = Path(source).expanduser(), (options.per, options.allow_missing)
        given = read_predictions(
            path, dataset.manifest, cases, *how, encoding=options.encoding, sheet=options.sheet
        )
        return Reports(path.name, given, {"predictions": path.name})
    say(f"Writing {len(cases):,} reports")
    inputs = [name for name in getattr(source, "inputs", ()) if name not in options.without]
    found = companions(dataset, cases.index)
    results: dict[int, Any] = {}
    for start in track(range(0, len(cases), _CHUNK), "Writing reports"):
        rows = cases.index[start : start + _CHUNK]
        more = study_inputs(dataset, found[start : start + _CHUNK], inputs)
        written = source.generate([dataset.pixels(row) for row in rows], **more)
        results.update(zip(rows, written, strict=True))
    texts = pd.Series([result.text for result in results.values()], cases.index)
    folder = Path(getattr(source, "folder", "model")).resolve()
    name = (folder.parent if folder.name == "export" else folder).name
    settings = {"model": getattr(source, "settings", {}), "inputs": inputs}
    return Reports(name, texts, settings, results, source)


def study_inputs(dataset: Dataset, found: pd.DataFrame, inputs: Sequence[str]) -> dict[str, Any]:
    """Some `companions`, as the keyword arguments of `generate`."""
    return {
        f"{name}s": found[name].tolist()
        if name == "indication"
        else [dataset.pixels(row) if row >= 0 else None for row in found[name]]
        for name in inputs
    }
