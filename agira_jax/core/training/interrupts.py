"""SIGTERM and Ctrl-C, held back until the run has saved."""

import contextlib
import dataclasses
import signal
import threading
from collections.abc import Iterator
from types import FrameType
from typing import NoReturn


@dataclasses.dataclass
class StopRequest:
    """The signal that asked the run to stop, or 0."""

    number: int = 0


@contextlib.contextmanager
def deferred_signals() -> Iterator[StopRequest]:
    """Records SIGTERM and Ctrl-C instead of acting on them. A second Ctrl-C is obeyed at once."""
    request = StopRequest()

    def record(number: int, _: FrameType | None) -> None:
        if number == request.number == signal.SIGINT:
            raise KeyboardInterrupt
        request.number = number

    # Python lets only the main thread handle signals.
    main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if main else ()
    previous = {number: signal.signal(number, record) for number in numbers}
    try:
        yield request
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def obey(number: int) -> NoReturn:
    """Ends the program as the signal would have."""
    raise KeyboardInterrupt if number == signal.SIGINT else SystemExit(128 + number)
