"""Everything that one running page holds."""

import contextlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np

from agira_jax.core.console import say
from agira_jax.core.errors import UserError
from agira_jax.core.pages.pictures import HEAT_COLOURS
from agira_jax.core.prepare.phantoms import generate_patient
from agira_jax.core.viewer.cases import Cases
from agira_jax.core.viewer.films import Films
from agira_jax.core.viewer.panel import Panel

_PHANTOMS, _PHANTOM_SEED, _PHANTOM_SIZE = 4, 7, 512


class Session:
    """The page is served from the start, and shows `stage` until that is empty."""

    panel: Panel
    films: Films

    def __init__(self, system: str) -> None:
        self.system, self.stage = system, "Starting"
        self._cases: Cases | None = None

    def start(self, load: Callable[[], Panel], verdicts: Path | None) -> None:
        """Loads and compiles, and says how far it is."""
        self._reach("Loading the model (1 of 3)")
        self.panel = panel = load()
        self._reach("Compiling (2 of 3)")
        self.films = Films(panel.stored_size, panel.dataset)
        panel.warm_up(self.films[self.phantom(0)["film"]], self.films)
        self._reach("Opening the cases (3 of 3)")
        if panel.dataset:
            name = f"{self.system}-{panel.fingerprint[:8]}-{panel.dataset.fingerprint[:8]}"
            verdicts = verdicts or Path("verdicts", name, "verdicts.csv")
            self._cases = Cases(panel, panel.dataset, verdicts)
            say(f"Verdicts go to {verdicts}")
        self.stage = ""

    @property
    def cases(self) -> Cases:
        if self._cases is None:
            raise UserError("There is no data set. Start the page with --data=DIR.")
        return self._cases

    def about(self) -> dict[str, Any]:
        """What the page is built from."""
        if self.stage:
            return {"system": self.system.upper(), "stage": self.stage}
        return {
            "system": self.system.upper(),
            "phantoms": _PHANTOMS * self.panel.preset.startswith("demo"),
            "colours": matplotlib.colormaps[HEAT_COLOURS](np.arange(256), bytes=True)[:, :3],
            "cases": self._cases and self._cases.about(),
            **self.panel.about(),
        }

    def phantom(self, number: int) -> dict[str, str]:
        """A study that no demo trains on: its film, lateral, prior and indication."""
        whole = self.panel.preset.startswith("demo_study")
        images = generate_patient(_PHANTOM_SEED, number % _PHANTOMS, _PHANTOM_SIZE, whole)
        views = {"film": 2, "lateral": 3, "prior": 0}
        wanted = ("film", *self.panel.about().get("inputs", ()))
        added = {
            name: self.films.add(images[at].pixels) for name, at in views.items() if name in wanted
        }
        return added | {"indication": images[2].indication}

    def foreground(self) -> Any:
        """A context in which scoring in the background waits."""
        return self._cases.index.paused() if self._cases else contextlib.nullcontext()

    def _reach(self, stage: str) -> None:
        self.stage = stage
        say(stage)
