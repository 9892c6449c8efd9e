"""Running many small NumPy jobs on several cores."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from threadpoolctl import threadpool_limits

from agira_jax.core.console import track

Item = TypeVar("Item")
Result = TypeVar("Result")

# NumPy releases the interpreter lock only inside its loops, so more threads would only queue.
_MOST_THREADS = 4


def parallel_map(
    function: Callable[[Item], Result], items: Iterable[Item], description: str
) -> list[Result]:
    """Returns the results in order, under a progress bar."""
    jobs = list(items)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    pool = ThreadPoolExecutor(min(cores or 1, _MOST_THREADS))
    try:
        with threadpool_limits(1, "blas"):
            return list(track(pool.map(function, jobs), description, len(jobs)))
    finally:
        pool.shutdown(cancel_futures=True)
