"""A stage's step, compiled once for each shape of batch."""

import concurrent.futures
import dataclasses
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, Sharding

from agira_jax.core.training.machine import devices, hosts, memory
from agira_jax.core.training.machine.runtime import return_freed_memory
from agira_jax.core.training.step import make_step, seed_words
from agira_jax.core.training.task import Batch, Metrics, Stage, Task, TrainState, Tree


def lower_step(task: Task, stage: Stage, mesh: Mesh, batch: Batch) -> Any:
    """The step for batches shaped like this global one. It needs no array on any device."""
    moments = jax.eval_shape(task.optimizer.init, task.params)
    state = TrainState(np.int32(0), task.params, moments, task.extras)  # type: ignore[arg-type]
    state, frozen, seed = _shapes((state, task.frozen, seed_words(0)), devices.replicated(mesh))
    step = make_step(stage.objective, task.optimizer, mesh, task.constrain)
    return step.lower(state, frozen, _shapes(batch, devices.split(mesh)), seed)


class Programs:
    """Runs a stage's step. `compiler` works through the expected shapes while training goes on."""

    def __init__(
        self, task: Task, stage: Stage, mesh: Mesh, compiler: concurrent.futures.Executor
    ) -> None:
        self.stage, self._task, self._mesh, self._compiler = stage, task, mesh, compiler
        self._programs: dict[Any, concurrent.futures.Future] = {}

    def choose_micro_batches(self, share: int) -> int:
        """Divides each device's `share` of records until the largest shape fits in memory."""
        counts = [count for count in range(1, share + 1) if share % count == 0]
        count, budget = 1, memory.budget(self._mesh.local_devices[0])
        while self.stage.divide:
            largest = self._examples()[-1]
            program = self._compile(largest, check=False)
            usage = program.memory_analysis()
            room = max(budget - usage.argument_size_in_bytes, 1)
            needed = count * usage.temp_size_in_bytes / room
            enough = hosts.largest(next((each for each in counts if each >= needed), share))
            if enough <= count:
                memory.check_fits(program)
                self._keep(largest, program)
                break
            count = enough
            self.stage = dataclasses.replace(self.stage, batches=self.stage.divide(count))
        return count

    def start_compiling(self) -> None:
        """Queues every shape that the stage expects."""
        for example in self._examples():
            if _key(example) not in self._programs:
                self._programs[_key(example)] = self._compiler.submit(self._compile, example)

    def raise_failures(self, wait: bool = False) -> None:
        """Raises what went wrong in compiling, so far or, with `wait`, at all."""
        for program in self._programs.values():
            if wait or program.done():
                program.result()

    def __call__(
        self, state: TrainState, frozen: Tree, batch: Batch, seed: jax.Array
    ) -> tuple[TrainState, Metrics]:
        return self.program(batch)(state, frozen, batch, seed)

    def _examples(self) -> list[Batch]:
        def whole(share: np.ndarray) -> jax.ShapeDtypeStruct:
            return jax.ShapeDtypeStruct((len(share) * count, *share.shape[1:]), share.dtype)

        count = jax.process_count()
        return jax.tree.map(whole, list(self.stage.batches.examples(jax.process_index(), count)))

    def program(self, batch: Batch) -> Any:
        """A shape that is needed now does not wait for its turn, nor does an unexpected one."""
        key = _key(batch)
        if key not in self._programs or self._programs[key].cancel():
            self._keep(batch, self._compile(batch))
        return self._programs[key].result()

    def _keep(self, batch: Batch, program: Any) -> None:
        self._programs[_key(batch)] = concurrent.futures.Future()
        self._programs[_key(batch)].set_result(program)

    def _compile(self, batch: Batch, check: bool = True) -> Any:
        program = lower_step(self._task, self.stage, self._mesh, batch).compile()
        return_freed_memory()
        if check:
            memory.check_fits(program)
        return program


def _shapes(tree: Tree, sharding: Sharding | None) -> Tree:
    def shape(leaf: Any) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct(np.shape(leaf), jax.dtypes.result_type(leaf), sharding=sharding)

    return jax.tree.map(shape, tree)


def _key(batch: Batch) -> Any:
    leaves, structure = jax.tree.flatten(_shapes(batch, None))
    return structure, *leaves
