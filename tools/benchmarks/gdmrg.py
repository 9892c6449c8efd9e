"""GDMRG's joint step and its beam search, with ResNet-101 and BERT-base, against PyTorch.

The ResNet has random weights, which cost what trained ones do.
"""

import dataclasses
import time
from typing import Any

import jax
import numpy as np
import torch

from agira_jax.core.config import change
from agira_jax.core.data.dataset import Dataset
from agira_jax.core.training.devices import make_mesh, replicate, shard_batch
from agira_jax.core.training.partition import merge
from agira_jax.core.training.step import initial_state, make_step
from agira_jax.core.training.task import Batch, Task
from gdmrg_jax.data.packing import NO_TARGET
from gdmrg_jax.data.views import cut_views
from gdmrg_jax.decoding import generation
from gdmrg_jax.model.blueprint import Blueprint
from gdmrg_jax.model.encoder import IMAGENET_DEVIATION, IMAGENET_MEAN
from gdmrg_jax.model.gdmrg import Gdmrg
from gdmrg_jax.objective import Objective
from gdmrg_jax.presets import PRESETS
from gdmrg_jax.states import PROMPT_LENGTH
from gdmrg_jax.training.task import build_task
from tools.benchmarks import case
from tools.benchmarks.gdmrg_baseline import Baseline

_TINY = {
    "image.size": 32,
    "encoder.depth": 10,
    "encoder.width": 4,
    "encoder.stages": 2,
    "classifier.width": 16,
    "graph.hidden": 8,
    "fusion.hidden": 8,
    "decoder.pretrained": "",
    "decoder.width": 24,
    "decoder.layers": 1,
    "decoding.min_tokens": 8,
    "decoding.max_tokens": 8,
}
_QUIET = (
    *("image.augmentation.rotation", "image.augmentation.shift"),
    *("classifier.dropout", "graph.dropout", "fusion.dropout"),
)


def step(options: case.Options) -> dict[str, Any]:
    """One step of the joint stage, with its dropout and its AdamW update."""
    task, blueprint, baseline = _build(options, options.batch_size)
    stage, mesh = task.stages[-1], make_mesh(jax.devices()[:1])
    # Of 64 steps, the one whose longest report is the median: the baseline's cost turns on it.
    longest = [stage.batches.batch(number, 0, 1)["positions"].max() for number in range(64)]
    batch = stage.batches.batch(int(np.argsort(longest, kind="stable")[32]), 0, 1)
    arrays = _pixels(batch, blueprint), batch["states"].astype(int), *_padded(batch)
    inputs = [torch.tensor(array).to(options.torch_device) for array in arrays]
    autocast = torch.autocast(options.torch_device, torch.bfloat16, enabled=options.on_gpu)

    baseline.eval().resnet.train()
    with torch.no_grad(), autocast:
        expected = float(baseline(*inputs))
    ours = _loss_without_noise(task, blueprint, batch)
    case.require_equal("the loss", ours, expected, 2e-2 if options.on_gpu else 1e-4)

    state = initial_state(task.params, task.extras, task.optimizer, mesh)
    frozen, placed = replicate(task.frozen, mesh), shard_batch(batch, mesh, 0)
    began = time.perf_counter()
    jitted = make_step(stage.objective, task.optimizer, mesh)
    program = jitted.lower(state, frozen, placed).compile()
    compile_seconds = time.perf_counter() - began
    del task

    def our_step() -> None:
        nonlocal state
        state, _ = jax.block_until_ready(program(state, frozen, placed))

    trainable = [weights for weights in baseline.train().parameters() if weights.requires_grad]
    optimizer = torch.optim.AdamW(trainable, 5e-5, weight_decay=0.05, fused=True)

    def their_step(model: Any = baseline) -> None:
        optimizer.zero_grad()
        with autocast:
            loss = model(*inputs)
        loss.backward()
        torch.nn.utils.clip_grad_value_(trainable, blueprint.config.optimizer.clip_value)
        optimizer.step()
        if options.on_gpu:
            torch.cuda.synchronize()

    sides = {"ours": our_step, "baseline": their_step}
    if options.torch_compile:
        compiled = torch.compile(baseline)
        sides["compiled"] = lambda: their_step(compiled)
    row = case.race(sides, options.repeats) | case.program_costs(program)
    rate = case.matmul_rate(blueprint.network().dtype)
    return row | {
        "loss": ours,
        "baseline_loss": expected,
        "compile_seconds": compile_seconds,
        "flops_per_record": row["flops"] / options.batch_size,
        "matmul_rate": rate,
        "matmul_share": row["flops"] / row["seconds"] / rate,
    }


def generate(options: case.Options) -> dict[str, Any]:
    """From 16 images to 100 tokens each with 3 beams. Both sides get the same prompts."""
    task, blueprint, baseline = _build(options, 16)
    batch, vocabulary = task.stages[0].batches.batch(0, 0, 1), blueprint.vocabulary
    weights = {"params": merge(task.params, task.frozen), "batch_stats": task.extras["batch_stats"]}
    variables, prompts = jax.device_put(weights), vocabulary.prompts(batch["states"])
    arrays = _pixels(batch, blueprint), prompts.astype(int)
    inputs = [torch.tensor(array).to(options.torch_device) for array in arrays]
    baseline.eval()

    def ours(network: Gdmrg) -> np.ndarray:
        patches = generation.encode(network, variables, batch)
        condition = generation.diagnose(network, variables, patches).condition
        special = vocabulary.end, tuple(vocabulary.forbidden)
        found = generation.search(network, *special, variables, patches, condition, prompts)
        return np.asarray(found[0])

    def theirs() -> np.ndarray:
        with torch.autocast(options.torch_device, torch.bfloat16, enabled=options.on_gpu):
            return baseline.generate(*inputs)

    began = time.perf_counter()
    with jax.default_matmul_precision("highest" if options.on_gpu else None):
        tokens = ours(Gdmrg(blueprint.config, blueprint.architecture))
    first_seconds = time.perf_counter() - began
    # Rounding can flip a near tie between beams, and the rest of that report then differs.
    equal = float((tokens == baseline.generate(*inputs)).all(1).mean())
    case.require_equal("the share of reports with equal tokens", equal, 1.0, 0.125)

    network = blueprint.network()
    row = case.race({"ours": lambda: ours(network), "baseline": theirs}, options.repeats)
    return row | {"equal_reports": equal, "compile_seconds": max(first_seconds - row["seconds"], 0)}


def _build(options: case.Options, batch_size: int) -> tuple[Task, Blueprint, Baseline]:
    changes = {
        "encoder.pretrained": "",
        "train.batch_size": batch_size,
        "decoding.min_tokens": 100,
        "decoding.max_tokens": 100,
        "decoding.length_offset": 0,
    }
    config = PRESETS.resolve("configs/gdmrg.py:paper", changes | (_TINY if options.tiny else {}))
    task, blueprint = build_task(config, Dataset.open(options.data))
    baseline = Baseline(blueprint, merge(task.params, task.frozen))
    return task, blueprint, baseline.to(options.torch_device)


def _loss_without_noise(task: Task, blueprint: Blueprint, batch: Batch) -> float:
    sizes = blueprint.architecture
    bert = dataclasses.replace(sizes.bert, dropout=0.0, attention_dropout=0.0)
    quiet = dataclasses.replace(
        blueprint,
        config=change(blueprint.config, dict.fromkeys(_QUIET, 0.0)),
        architecture=dataclasses.replace(sizes, bert=bert),
    )
    loss = jax.jit(Objective(quiet.network()))
    return float(loss(task.params, task.frozen, task.extras, batch, jax.random.key(0), 0)[0])


def _pixels(batch: Batch, blueprint: Blueprint) -> np.ndarray:
    views = np.asarray(jax.jit(cut_views, static_argnums=1)(batch, blueprint.config.image.size))
    return ((views[..., None] - IMAGENET_MEAN) / IMAGENET_DEVIATION).transpose(0, 3, 1, 2)


def _padded(batch: Batch) -> tuple[np.ndarray, np.ndarray]:
    """Our packed rows as one report a row: its tokens, and the target of each."""
    count = len(batch["states"])
    packed = count // len(batch["tokens"])
    silent = ((0, 0), (packed * (PROMPT_LENGTH - 1), 0))
    wanted = np.pad(batch["targets"], silent, constant_values=NO_TARGET)
    tokens = np.zeros((count, batch["positions"].max() + 1), int)
    targets = np.full_like(tokens, NO_TARGET)
    rows, places = np.nonzero(batch["owners"] >= 0)
    at = rows * packed + batch["owners"][rows, places], batch["positions"][rows, places]
    tokens[at], targets[at] = batch["tokens"][rows, places], wanted[rows, places]
    return tokens, targets
