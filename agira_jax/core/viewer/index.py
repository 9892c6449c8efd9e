"""A model's scores for a whole data set, filled in the background and kept in the cache."""

import contextlib
import hashlib
import threading
import time
from collections.abc import Iterator

import filelock
import numpy as np

from agira_jax import __version__
from agira_jax.core.cache import cache_directory
from agira_jax.core.errors import UserError
from agira_jax.core.viewer.panel import Panel

_CHUNK = 8


class Index:
    """The last column is 1 where a row is done. The file is sparse until then."""

    def __init__(self, panel: Panel, first: int) -> None:
        """`first` is any row that can be scored."""
        assert panel.dataset is not None
        identity = f"{__version__} {panel.fingerprint} {panel.dataset.fingerprint}"
        file = cache_directory() / "viewer" / f"{hashlib.sha256(identity.encode()).hexdigest()}.npy"
        file.parent.mkdir(parents=True, exist_ok=True)
        shape = len(panel.dataset), panel.index(np.full(_CHUNK, first)).shape[1] + 1
        with filelock.FileLock(f"{file}.lock"):
            if not file.exists():
                np.lib.format.open_memmap(partial := file.with_suffix(".new"), "w+", "f4", shape)
                partial.replace(file)
        self.values = np.lib.format.open_memmap(file, "r+")
        self._panel, self._done = panel, np.array(self.values[:, -1] == 1)
        self._wanted, self._waiting, self._fault = np.zeros(0, int), set[object](), ""
        self._stirred = threading.Event()
        threading.Thread(target=self._work, daemon=True).start()

    def known(self, rows: np.ndarray) -> np.ndarray:
        """Those of the rows that are done. The others are done next."""
        if self._fault:
            raise UserError(f"Scoring the data set stopped: {self._fault}")
        self._wanted = rows
        self._stirred.set()
        return rows[self._done[rows]]

    def fill(self, rows: np.ndarray) -> None:
        """Scores a few rows now."""
        if len(rows := rows[~self._done[rows]]):
            self.values[rows, :-1] = self._panel.index(np.resize(rows, _CHUNK))[: len(rows)]
            self.values[rows, -1] = self._done[rows] = True

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Leaves the cores to a reader's request."""
        self._waiting.add(request := object())
        try:
            yield
        finally:
            self._waiting.remove(request)

    def _work(self) -> None:
        try:
            while self._stirred.wait():
                self._stirred.clear()
                while len(rows := (wanted := self._wanted)[~self._done[wanted]]):
                    if self._waiting:
                        time.sleep(0.05)
                    else:
                        self.fill(rows[:_CHUNK])
        except (UserError, OSError) as error:
            self._fault = str(error)
