"""Running jobs on every core, in order, with a bounded number of results in memory."""

import collections
import os
import signal
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future
from typing import Any

from agira_jax.core.data.jobs import Job, Stored, failure

Results = list[list[Stored]]

# Less work than this is done before worker processes would have started.
_WORTH_WORKERS_SECONDS = 2.0


def run_chunks(chunks: Sequence[Sequence[Job]], size: int, workers: int) -> Iterator[Results]:
    """Yields each chunk's results. With `workers` 0, a long task takes every core."""
    done = 0
    if workers <= 1:
        start = time.monotonic()
        for chunk in chunks:
            yield _run_chunk(chunk, size)
            done += 1
            left = (time.monotonic() - start) / done * (len(chunks) - done)
            if workers == 0 and left > _WORTH_WORKERS_SECONDS:
                break
    while done < len(chunks):
        try:
            for results in _run_in_pool(chunks[done:], size, workers):
                yield results
                done += 1
        except BrokenExecutor:
            yield [_run_alone(job, size) for job in chunks[done]]
            done += 1


def _run_chunk(chunk: Sequence[Job], size: int) -> Results:
    return [job.run(size) for job in chunk]


def _run_in_pool(chunks: Sequence[Sequence[Job]], size: int, workers: int) -> Iterator[Results]:
    # loky neither forks a process that may hold JAX's threads nor imports the user's script again.
    import loky

    workers = min(workers or loky.cpu_count(), len(chunks))
    pool = _pool(workers)
    pending: collections.deque[Future[Results]] = collections.deque()
    try:
        for chunk in chunks:
            pending.append(pool.submit(_run_chunk, chunk, size))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(kill_workers=bool(pending))


def _run_alone(job: Job, size: int) -> list[Stored]:
    """Finds out whether this is the file on which a codec brought its process down."""
    with _pool(1) as pool:
        # A worker that cannot even start is not the file's fault.
        pool.submit(os.getpid).result()
        try:
            return pool.submit(job.run, size).result()
        except BrokenExecutor:
            return failure("unreadable image", "its decoder crashed")


def _pool(workers: int) -> Any:
    import loky

    return loky.ProcessPoolExecutor(
        workers,
        initializer=_start_worker,
        initargs=(os.getpid(),),
        env={"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
    )


def _start_worker(parent: int) -> None:
    def leave_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=leave_with_parent, daemon=True).start()
