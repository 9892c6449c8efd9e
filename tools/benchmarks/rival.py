"""The PyTorch side of a case, in a process of its own with its own threads and its own memory."""

import concurrent.futures
import importlib
import multiprocessing
import sys
from collections.abc import Sequence
from typing import Any

from tools.benchmarks.case import restart_peak


class Rival:
    """Calls the methods of a `Contender` in another process. This one never imports PyTorch."""

    def __init__(
        self, system: str, arguments: Sequence[Any], inputs: Any, device: str, precision: str
    ) -> None:
        context = multiprocessing.get_context("spawn")
        self._process = concurrent.futures.ProcessPoolExecutor(1, context)
        self._process.submit(_enter, system, arguments, inputs, device, precision).result()
        self._process.submit(restart_peak).result()

    def __call__(self, method: str, **options: Any) -> Any:
        return self._process.submit(_call, method, options).result()

    def __enter__(self) -> "Rival":
        return self

    def __exit__(self, *error: object) -> None:
        self._process.shutdown()


_contender: Any


def _enter(system: str, arguments: Sequence[Any], inputs: Any, device: str, precision: str) -> None:
    from tools.benchmarks.contender import Contender, tune

    global _contender
    sys.stdout = sys.stderr  # Only the first process prints results.
    tune(device)
    model = importlib.import_module(f"tools.benchmarks.{system}_baseline").Baseline(*arguments)
    _contender = Contender(model, inputs, device, precision)


def _call(method: str, options: dict[str, Any]) -> Any:
    return getattr(_contender, method)(**options)
