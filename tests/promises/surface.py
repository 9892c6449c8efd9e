"""The public surface as plain data. After adding to it: python -m tests.promises.surface"""

import argparse
import contextlib
import dataclasses
import importlib
import inspect
import json
from pathlib import Path
from unittest import mock

import agira_jax
import gdmrg_jax
from agira_jax import config, fractal, inference, losses
from agira_jax.core.anatomy.images import Anatomy
from agira_jax.core.config import flatten
from gdmrg_jax import inference as generation
from gdmrg_jax import losses as gdmrg_losses
from gdmrg_jax import presets

RELEASED = Path(__file__).with_name("surface.json")
METHODS = {
    inference.Model: (
        "embed_images",
        "embed_texts",
        "similarity",
        "zero_shot",
        "heatmaps",
        "classify",
    ),
    generation.Model: ("generate",),
    agira_jax.Dataset: ("open", "pixels", "masks"),
}
DATASET_TABLES = ("manifest", "labels")


def arguments(function):
    """Each argument with its place, or as keyword-only, and with its default."""
    return [
        f"{'keyword' if p.kind is p.KEYWORD_ONLY else place} {p.name}"
        + ("" if p.default is p.empty else f"={p.default!r}")
        for place, p in enumerate(inspect.signature(function).parameters.values())
    ]


def flags(command):
    """What the command's parser holds at the moment that it is asked to parse."""
    found = []

    def capture(parser, *_, **__):
        for action in parser._actions:
            found.extend(action.option_strings or [action.dest])
            found.extend(f"{action.dest}={choice}" for choice in action.choices or ())
        raise SystemExit

    methods = dict.fromkeys(("parse_args", "parse_known_args", "parse_intermixed_args"), capture)
    with mock.patch.multiple(argparse.ArgumentParser, **methods), contextlib.suppress(SystemExit):
        command.main([])
    return found


def surface():
    """A list of facts for each public name."""
    facts = {}
    for module in (agira_jax, losses, fractal, gdmrg_jax, gdmrg_losses):
        for name in module.__all__:
            value = getattr(module, name)
            described = inspect.isfunction(value) or (
                dataclasses.is_dataclass(value) and value not in METHODS
            )
            facts[f"{module.__name__}.{name}"] = arguments(value) if described else []
    for kind, names in METHODS.items():
        package = kind.__module__.split(".")[0]
        facts |= {f"{package} {kind.__name__}.{n}": arguments(getattr(kind, n)) for n in names}
    for kind in (generation.Result, generation.Finding, generation.Sentence):
        facts[f"gdmrg_jax {kind.__name__}"] = [field.name for field in dataclasses.fields(kind)]
    facts["agira_jax Anatomy"] = [field.name for field in dataclasses.fields(Anatomy)]
    facts["agira_jax Dataset"] = [n for n in DATASET_TABLES if hasattr(agira_jax.Dataset, n)]
    # Users' copies of configs/*.py call these.
    facts["agira_jax.config.get_config"] = arguments(config.get_config)
    facts["gdmrg_jax.presets.PRESETS.config"] = arguments(presets.PRESETS.config)
    for system, module in (("agira", config), ("gdmrg", presets)):
        known = module.PRESETS
        facts[f"{system} presets"] = [*known.bases, *known.ablations]
        facts[f"{system} config"] = [key for key, _ in flatten(dataclasses.asdict(known.defaults))]
        for verb in importlib.import_module(f"{system}_jax.__main__").VERBS:
            facts[f"{system} {verb}"] = flags(importlib.import_module(f"{system}_jax.{verb}"))
    return facts


if __name__ == "__main__":
    lines = (f" {json.dumps(name)}: {json.dumps(facts)}" for name, facts in surface().items())
    RELEASED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
