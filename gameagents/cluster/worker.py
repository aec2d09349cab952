"""The program of a worker process: `python -m gameagents.cluster.worker`.

It is a program of its own, not a fork or a multiprocessing child, so that it inherits no threads and
never runs the user's script again. It reads its orders from standard input, prints the address at
which it listens, and ends, with all that it started, when standard input closes.
"""

import contextlib
import logging
import os
import pickle
import signal
import sys
import threading
from multiprocessing.connection import Connection, Listener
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


def post(connection: Connection, message: Any) -> None:
    """`Connection.send` would pass torch's tensors through shared memory, which only relatives can open."""
    connection.send_bytes(pickle.dumps(message, pickle.HIGHEST_PROTOCOL))


class _Notices(logging.Handler):
    """Keeps warnings for the parent, which owns the terminal."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.messages: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.messages.append(record.getMessage())


def _end_with_parent(parent: int) -> None:
    # On Windows, a thread that waits for standard input blocks the import of scipy (numpy's issue 24290).
    if sys.platform == "win32":
        with contextlib.suppress(psutil.NoSuchProcess):
            psutil.Process(parent).wait()
    else:
        os.read(sys.stdin.fileno(), 1)
    kill_family(os.getpid())


def serve(connection: Connection, orders: dict[str, Any]) -> None:
    """Build an object, and call its methods as the other end asks, until that says "close" or goes."""
    notices = _Notices()
    logging.getLogger("gameagents").addHandler(notices)
    logging.getLogger("gameagents").propagate = False
    guest = None
    with connection, contextlib.suppress(EOFError, OSError):
        method = None
        while method != "close":
            method, arguments = connection.recv()
            try:
                if guest is None and method != "close":
                    Registry(orders["plugin_files"])
                    guest = pickle.loads(orders["make"])()
                has_nothing_to_close = method == "close" and not hasattr(guest, "close")
                result = None if has_nothing_to_close else getattr(guest, method)(*arguments)
            except (Exception, SystemExit) as error:  # noqa: BLE001 - the parent raises it
                result = game_fault("a worker process", error)
            post(connection, (result, notices.messages))
            notices.messages = []


def main() -> None:
    orders = pickle.load(sys.stdin.buffer)
    sys.path[:] = orders["path"]
    threading.Thread(target=_end_with_parent, args=[orders["parent"]], daemon=True).start()
    with Listener(authkey=orders["key"]) as listener:
        print(f"\n{orders['key'].hex()} {listener.address}", flush=True)
        # What games print must not end up in the parent's JSON.
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        connection = listener.accept()
    serve(connection, orders)
    kill_family(os.getpid())


if __name__ == "__main__":
    main()
