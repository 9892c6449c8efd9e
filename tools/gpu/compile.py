"""Compiles the programs that `train` and `generate` would run on a CUDA card, and measures them."""

import argparse
import contextlib
import json
import os
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from agira_jax.core.training.machine.devices import make_mesh, replicated
from agira_jax.core.training.partition import count, merge
from agira_jax.core.training.programs import lower_step
from agira_jax.core.training.task import Task
from gdmrg_jax.decoding import generation
from gdmrg_jax.states import PROMPT_LENGTH
from tools.gpu import full_size
from tools.gpu.cards import CARDS
from tools.gpu.program_text import Program

# A function that lowers the program, and the bytes of its gradient.
Case = tuple[Callable[[], Any], int]


def agira(devices: Sequence[Any], depth: int) -> Case:
    """The `open` step: the paper's 24 studies on one GPU, and 18 a GPU on several."""
    size = 24 if len(devices) == 1 else 18 * len(devices)
    return _largest_step(full_size.agira_task(devices, size, depth), devices)


def mae(devices: Sequence[Any], depth: int) -> Case:
    """The same for `mae`, which has the paper's losses."""
    size = 24 if len(devices) == 1 else 18 * len(devices)
    return _largest_step(full_size.agira_task(devices, size, depth, preset="mae"), devices)


def gdmrg(devices: Sequence[Any], depth: int) -> Case:
    """The joint step, with the paper's 16 images on each GPU."""
    return _largest_step(full_size.gdmrg_task(devices, 16 * len(devices), depth)[0], devices)


def generate(devices: Sequence[Any], depth: int) -> Case:
    """Beam search for a batch of images, which always runs on one GPU."""
    task, blueprint = full_size.gdmrg_task(devices[:1], 16, depth)
    network, vocabulary = blueprint.network(devices[0]), blueprint.vocabulary
    variables = {"params": merge(task.params, task.frozen), **task.extras}
    del variables["thresholds"]
    images = task.stages[0].batches.batch(0, 0, 1).images
    patches = generation.encode.eval_shape(network, variables, images)
    condition = generation.diagnose.eval_shape(network, variables, patches).condition
    sharding = replicated(make_mesh(devices[:1]))
    arguments = jax.tree.map(
        lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding),
        (variables, patches, condition, np.zeros((len(patches), PROMPT_LENGTH), np.int32)),
    )
    special = vocabulary.end, tuple(vocabulary.forbidden)
    return lambda: generation.search.lower(network, *special, *arguments), 0


CASES = {"agira": agira, "gdmrg": gdmrg, "generate": generate, "mae": mae}


def measure(case: Case, dump: Path | None) -> dict[str, Any]:
    """Compiles a case. Its time includes tracing, and its other figures are for one device."""
    lower, gradient_bytes = case
    began = time.process_time()
    compiled = lower().compile()
    seconds = time.process_time() - began
    text, memory = compiled.as_text(), compiled.memory_analysis()
    if dump:
        dump.write_text(text)
    fresh_results = memory.output_size_in_bytes - memory.alias_size_in_bytes
    return {
        "compile_cpu_seconds": round(seconds, 1),
        "peak_bytes": memory.argument_size_in_bytes + memory.temp_size_in_bytes + fresh_results,
        **Program(text).counts(),
        "gradient_bytes": gradient_bytes,
        "attention": "cudnn" if "__cudnn$fmha" in text else "xla",
    }


def main() -> None:
    """Prints a line for each case, or JSON."""
    parser = argparse.ArgumentParser(
        "tools/compile-for-gpu", description=__doc__, epilog="Example: %(prog)s --gpus=8 --json"
    )
    parser.add_argument("--gpus", type=int, default=1, metavar="N", help="1 to 8 (default: 1)")
    parser.add_argument("--card", choices=CARDS, default="h100", help="default: %(default)s")
    parser.add_argument("--cases", default="agira,gdmrg,generate", help="%(default)s, or mae")
    parser.add_argument("--depth", type=int, default=0, help="blocks a stack (default: all)")
    parser.add_argument("--dump", type=Path, metavar="DIR", help="save each program's HLO here")
    parser.add_argument("--json", action="store_true", help="print JSON")
    flags = parser.parse_args()
    if unknown := [name for name in flags.cases.split(",") if name not in CASES]:
        parser.error(f"there is no case {unknown[0]!r}")
    if not 1 <= flags.gpus <= 8 or not 0 <= flags.depth <= 12:
        parser.error("--gpus must be from 1 to 8, and --depth at most 12")
    if flags.dump:
        flags.dump.mkdir(parents=True, exist_ok=True)
    jax.config.update("jax_enable_compilation_cache", False)
    if jax.__version_info__ >= (0, 11):
        os.environ["AGIRA_ATTENTION"] = "xla"
        print(
            f"jax {jax.__version__} needs NVIDIA's driver to compile cuDNN's attention, so these "
            "programs have the plain one, unlike `train`'s. Python 3.11's jax 0.10 needs none.",
            file=sys.stderr,
        )
    card, results = CARDS[flags.card], {}
    devices = card.devices(flags.gpus)
    for name in flags.cases.split(","):
        print(f"Compiling {name} for {flags.gpus} x {card.name}", file=sys.stderr)
        with contextlib.redirect_stdout(sys.stderr):
            case = CASES[name](devices, flags.depth)
            results[name] = measure(case, flags.dump and flags.dump / f"{name}.hlo")
        print(_line(name, results[name]), file=sys.stderr if flags.json else sys.stdout)
    if flags.json:
        about = {"card": card.name, "gpus": flags.gpus, "jax": jax.__version__}
        print(json.dumps({"cases": results} | about, indent=2))


def _largest_step(task: Task, devices: Sequence[Any]) -> Case:
    stage = task.stages[-1]
    batch = stage.batches.examples(0, 1)[-1]
    return lambda: lower_step(task, stage, make_mesh(devices), batch), 4 * count(task.params)


def _line(name: str, row: dict[str, Any]) -> str:
    return (
        f"{name}: {row['compile_cpu_seconds']:.0f} CPU seconds to compile, "
        f"{row['peak_bytes'] / 1e9:.2f} GB at the peak, {row['kernels']:,} kernels that write "
        f"{row['written_bytes'] / 1e9:.1f} GB, {row['collectives']} collectives of "
        f"{row['collective_bytes'] / 1e6:.0f} MB for a gradient of "
        f"{row['gradient_bytes'] / 1e6:.0f} MB, attention by {row['attention']}"
    )


if __name__ == "__main__":
    main()
