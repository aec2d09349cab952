"""The program of a worker process.

It is a program of its own, not a fork or a multiprocessing child, so that it inherits no threads and
never runs the user's script again. It reads its orders from standard input, prints the address at
which it listens, and ends, with all that it started, when standard input closes.
"""

import contextlib
import logging.handlers
import os
import pickle
import signal
import sys
import threading
from multiprocessing.connection import Listener
from typing import Any

import psutil

from gameagents.errors import game_fault
from gameagents.registry import Registry


def kill_family(leader: int) -> None:
    """Kill a worker and everything that it started."""
    if sys.platform != "win32":
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(leader, signal.SIGKILL)
        return
    with contextlib.suppress(psutil.Error):
        for process in [*psutil.Process(leader).children(recursive=True), psutil.Process(leader)]:
            process.kill()


def _end_with_parent(parent: int) -> None:
    # On Windows, a thread that waits for standard input blocks the import of scipy (numpy's issue 24290).
    if sys.platform == "win32":
        with contextlib.suppress(psutil.NoSuchProcess):
            psutil.Process(parent).wait()
    else:
        os.read(sys.stdin.fileno(), 1)
    kill_family(os.getpid())


class Guest:
    """The far end of a `Host`. It builds its object at the first call.

    Calls and answers are plain pickles, as other ways would pass torch's tensors through shared memory.
    """

    def __init__(self, orders: dict[str, Any]) -> None:
        self._orders = orders
        self._notices = logging.handlers.BufferingHandler(sys.maxsize)  # as the parent has the terminal
        self._notices.setLevel(logging.WARNING)
        self._object: Any = None
        logging.getLogger("gameagents").addHandler(self._notices)
        logging.getLogger("gameagents").propagate = False

    def answer(self, call: bytes) -> bytes:
        try:
            method, arguments = pickle.loads(call)
            if self._object is None and method != "close":
                Registry(self._orders["plugin_files"])
                self._object = pickle.loads(self._orders["make"])()
            has_nothing_to_close = method == "close" and not hasattr(self._object, "close")
            result = None if has_nothing_to_close else getattr(self._object, method)(*arguments)
        except (Exception, SystemExit) as error:  # noqa: BLE001 - the parent raises it
            result = game_fault("a worker process", error)
        notices, self._notices.buffer = [record.getMessage() for record in self._notices.buffer], []
        return pickle.dumps((result, notices), pickle.HIGHEST_PROTOCOL)


def main() -> None:
    orders = pickle.load(sys.stdin.buffer)
    sys.path[:] = orders["path"]
    threading.Thread(target=_end_with_parent, args=[orders["parent"]], daemon=True).start()
    with Listener(authkey=orders["key"]) as listener:
        print(f"\n{orders['key'].hex()} {listener.address}", flush=True)
        # What games print must not end up in the parent's JSON.
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        connection = listener.accept()
    guest = Guest(orders)
    with contextlib.suppress(EOFError, OSError):
        while True:
            connection.send_bytes(guest.answer(connection.recv_bytes()))
    kill_family(os.getpid())
