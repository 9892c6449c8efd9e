"""Carries an experiment out, from wherever it stands."""

import io
import json
from collections.abc import Sequence
from pathlib import Path

import jax
import numpy as np
import pandas as pd

from agira_jax.core.console import say
from agira_jax.core.errors import UserError
from agira_jax.core.experiments.plan import Run
from agira_jax.core.experiments.table import Figures, summarise, write_tables
from agira_jax.core.exports.folder import describe_export
from agira_jax.core.pages.files import claim_output
from agira_jax.core.runs import open_data, run_training
from agira_jax.core.storage import replace_file
from agira_jax.core.system import System


def carry_out(system: System, runs: Sequence[Run], split: str, out: Path) -> pd.DataFrame:
    """Trains and scores each run that is not done yet, and writes the tables."""
    dataset = open_data(system, runs[0].settings)
    if not (dataset.manifest["split"] == split).any():
        raise UserError(f"{dataset.path} has no {split} split to score on; see --split")
    claim_output(out, files=())
    measured: dict[str, list[dict[str, Figures]]] = {}
    for number, run in enumerate(runs, 1):
        say(f"Run {number} of {len(runs)}: {run.variant}, seed {run.settings.seed}")
        kept = run.folder / f"draws-{split}.npz"
        asked = [dataset.fingerprint, run.config, run.overrides, repr(run.settings)]
        if (figures := _read(kept, asked)) is None:
            run_training(system, run.settings, run.folder, given=run.overrides)
            figures = system.measure(run.folder, open_data(system, run.settings), split)
            _write(kept, asked, figures)
            jax.clear_caches()  # Every run's programs would otherwise stay in memory.
        measured.setdefault(run.variant, []).append(figures)
    table = summarise(measured, system.rescoring)
    studies = dataset.manifest[dataset.manifest["split"] == split]
    about = f"{studies['study'].nunique():,} {split} studies of {studies['patient'].nunique():,}"
    write_tables(table, out, f"{system.name.upper()} on {about} patients")
    return table


def _identity(file: Path, asked: object) -> str:
    export = file.parent / "export"
    return json.dumps([asked, describe_export(export)["checksum"] if export.exists() else None])


def _read(file: Path, asked: object) -> dict[str, Figures] | None:
    if not file.exists():
        return None
    with np.load(file) as kept:
        if kept["identity"] != _identity(file, asked):
            return None
        figures: dict[str, Figures] = {}
        for (scoring, name), draws in zip(kept["names"].tolist(), kept["draws"], strict=True):
            figures.setdefault(scoring, {})[name] = draws
        return figures


def _write(file: Path, asked: object, figures: dict[str, Figures]) -> None:
    flat = {(scoring, name): x for scoring, own in figures.items() for name, x in own.items()}
    buffer, identity = io.BytesIO(), _identity(file, asked)
    np.savez(buffer, identity=identity, names=list(flat), draws=list(flat.values()))
    replace_file(file, buffer.getvalue())
