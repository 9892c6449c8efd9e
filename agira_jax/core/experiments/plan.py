"""The runs that an experiment consists of."""

import dataclasses
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from agira_jax.core.config import flat
from agira_jax.core.console import say
from agira_jax.core.errors import UserError, require_known
from agira_jax.core.system import System

UNCHANGED = ("full", "base", "baseline", "default")


@dataclasses.dataclass(frozen=True)
class Run:
    """One variant with one seed."""

    variant: str
    config: str
    overrides: Mapping[str, str]
    settings: Any
    folder: Path

    def command(self, system: str) -> list[str]:
        """What trains this run on its own."""
        flags = [f"--config.{key}={value}" for key, value in self.overrides.items()]
        start = ["python", "-m", f"{system}_jax.train", f"--config={self.config}"]
        return [*start, *flags, f"--workdir={self.folder}"]


def plan_runs(
    system: System, config: str, overrides: Mapping[str, str], variants: str, seeds: int, out: Path
) -> list[Run]:
    """Checks every run's settings before the first one starts."""
    if seeds < 1:
        raise UserError(f"--seeds is {seeds}, but must be at least 1")
    first_seed = system.presets.resolve(config, overrides).seed
    planned: dict[str, dict[str, Any]] = {}
    runs: list[Run] = []
    # A comma inside brackets belongs to a value.
    for given in filter(None, map(str.strip, re.split(r",(?![^()\[\]]*[)\]])", variants))):
        for variant in system.experiments.get(given, (given,)):
            own, changes = _variant(system, config, variant)
            resolved = system.presets.resolve(own, {**overrides, **changes})
            resolved.check()
            values = flat(resolved) | {"preset": ""}
            twin = next((name for name, other in planned.items() if other == values), None)
            if twin == variant or (twin and given != variant):
                if twin != variant:
                    say(f"Leaving out {variant}: here it equals {twin}")
                continue
            planned[variant] = values
            for seed in range(first_seed, first_seed + seeds):
                flags = {**overrides, **changes, "seed": str(seed)}
                folder = out / re.sub(r"[^\w.=+-]+", "_", variant) / f"seed-{seed}"
                settings = dataclasses.replace(resolved, seed=seed)
                runs.append(Run(variant, own, flags, settings, folder))
    if not runs:
        raise UserError("--variants names no variant; try --variants=full")
    if len({run.settings.data.path for run in runs}) > 1:
        raise UserError("variants must share data.path, or their scores could not be paired")
    return runs


def _variant(system: System, config: str, variant: str) -> tuple[str, dict[str, str]]:
    """The --config of a variant, and its changes to single keys."""
    presets, (file, colon, listed) = system.presets, config.rpartition(":")
    if not colon or listed.endswith(".py"):
        file, listed = config, ""
    names, changes = list(filter(None, listed.split(","))), {}
    for part in re.split(r"\+(?=[a-z])", variant):
        key, equals, value = part.partition("=")
        if equals:
            changes[key] = value
        elif part in presets.bases:
            names = [part, *(name for name in names if name not in presets.bases)]
        elif part not in UNCHANGED:
            require_known("variant", [part], ["full", *presets.ablations, *system.experiments])
            names.append(part)
    return f"{file}:{','.join(names)}" if names else file, changes
