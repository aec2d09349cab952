"""Lets Ctrl-C and SIGTERM wait for the end of an update, where a checkpoint is exact."""

import signal
import threading
import time
from types import FrameType
from typing import Any, Self

from gameagents.errors import Interrupted

# `make` and `timeout` pass on a signal that the whole process group got, so one can arrive twice.
_ECHO_SECONDS = 0.5


class DeferredSignals:
    """The first signal is only noted. A second one interrupts at once."""

    def __init__(self) -> None:
        self.received: int | None = None
        self._received_at = 0.0
        self._previous: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            self._previous = {n: signal.signal(n, self._handle) for n in (signal.SIGINT, signal.SIGTERM)}
        return self

    def __exit__(self, *exception: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler)

    def _handle(self, number: int, frame: FrameType | None) -> None:
        if self.received is None:
            self.received, self._received_at = number, time.monotonic()
        elif time.monotonic() - self._received_at > _ECHO_SECONDS:
            raise Interrupted(number, "Stopped at once. The last checkpoint stands.")
