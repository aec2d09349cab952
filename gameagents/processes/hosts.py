"""Objects that live in other processes: local workers, or Ray actors."""

import contextlib
import importlib.util
import logging
import os
import pickle
import secrets
import subprocess
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import Client, Connection, wait
from pathlib import Path
from typing import Any

import cloudpickle

from gameagents.errors import InputError, RunError
from gameagents.processes.addresses import LOOPBACK
from gameagents.processes.worker import kill_family

Maker = Callable[[], Any]
_CLOSE_SECONDS = 5.0
_log = logging.getLogger(__name__)


class HostLost(Exception):
    """The process has died or fallen silent. `Host.restart` gives a new one, with a new object."""


class Host(ABC):
    """Each `send` calls a method of the object, and a `receive` gives its result or raises its error."""

    def __init__(self, orders: dict[str, Any]) -> None:
        self._orders, self._unanswered, self._was_called = orders, 0, False
        self._start()

    @abstractmethod
    def _start(self) -> None:
        """Start the process, without waiting for it."""

    @abstractmethod
    def _post(self, call: bytes) -> None:
        """A process that has died is noticed by `_fetch`."""

    @abstractmethod
    def _fetch(self, timeout: float) -> bytes:
        """The oldest answer. Raises TimeoutError, or EOFError if the process is gone."""

    @abstractmethod
    def kill(self) -> None: ...

    @staticmethod
    @abstractmethod
    def ready(hosts: Sequence[Any], timeout: float) -> list["Host"]:
        """Wait until some of these hosts of one kind have an answer or are lost, or the time is up."""

    def send(self, method: str, *arguments: Any) -> None:
        self._unanswered, self._was_called = self._unanswered + 1, True
        self._post(pickle.dumps((method, arguments), pickle.HIGHEST_PROTOCOL))

    def receive(self, timeout: float) -> Any:
        try:
            result, notices = pickle.loads(self._fetch(timeout))
        except TimeoutError:
            raise HostLost(f"its worker gave no answer in {timeout:g} s (env.timeout_seconds)") from None
        except (OSError, EOFError):
            raise HostLost("its worker process died") from None
        self._unanswered -= 1
        for notice in notices:
            _log.warning(notice)
        if isinstance(result, Exception):
            raise result
        return result

    def restart(self, make: Maker) -> None:
        self.kill()
        self._orders["make"], self._unanswered, self._was_called = cloudpickle.dumps(make), 0, False
        self._start()


def start_tethered(module: str, **environment: str) -> "subprocess.Popen[bytes]":
    """Start one of our programs, which is to end when its standard input closes."""
    # In a session of its own, Ctrl-C reaches only the parent, which decides when it ends.
    return subprocess.Popen(
        [sys.executable, "-P", "-c", f"from {module} import main; main()"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env={**os.environ, **environment},
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
    )


class _LocalHost(Host):
    _connection: Connection | None

    def _start(self) -> None:
        self._key, self._connection = secrets.token_bytes(16), None
        self._process = start_tethered("gameagents.processes.worker", OMP_NUM_THREADS="1")
        assert self._process.stdin is not None
        pickle.dump({**self._orders, "key": self._key, "parent": os.getpid()}, self._process.stdin)
        self._process.stdin.flush()

    def _post(self, call: bytes) -> None:
        with contextlib.suppress(OSError, EOFError):
            self._connection = self._connection or self._connect()
            self._connection.send_bytes(call)

    def _connect(self) -> Connection:
        for line in (self._process.stdout or ()) if self._process.returncode is None else ():
            printed_key, _, address = os.fsdecode(line).strip().partition(" ")
            if printed_key == self._key.hex():
                return Client(address, authkey=self._key)
        raise EOFError

    def _fetch(self, timeout: float) -> bytes:
        if self._connection is None:
            raise EOFError
        if not self._connection.poll(timeout):
            raise TimeoutError
        return self._connection.recv_bytes()

    def kill(self) -> None:
        if self._process.returncode is None:
            kill_family(self._process.pid)
            self._process.communicate()
        if self._connection is not None:
            self._connection.close()
        self._connection = None

    @staticmethod
    def ready(hosts: Sequence[Any], timeout: float) -> list[Host]:
        if lost := [host for host in hosts if host._connection is None]:
            return lost
        answered = wait([host._connection for host in hosts], timeout)
        return [host for host in hosts if host._connection in answered]


class Hosts:
    """Where a job's other processes are: here, on this machine."""

    on_cluster = False
    own_ip = LOOPBACK
    """The address at which the hosts can reach this process."""

    def __init__(self, plugin_files: Sequence[Path] = ()) -> None:
        self._plugin_files = list(plugin_files)
        self._running: list[Host] = []

    def processors(self) -> int:
        return os.cpu_count() or 1

    def start(self, make: Maker) -> Host:
        """`make` builds the object there, at the first call. Its `close` method, if any, is its last."""
        orders = {"path": sys.path, "plugin_files": self._plugin_files, "make": cloudpickle.dumps(make)}
        self._running.append(self._new_host(orders))
        return self._running[-1]

    def stop(self, hosts: Sequence[Host] | None = None) -> None:
        """End these hosts, or all. They get a few seconds to close their objects."""
        ending = [host for host in self._running if hosts is None or host in hosts]
        self._running = [host for host in self._running if host not in ending]
        deadline = time.monotonic() + _CLOSE_SECONDS
        with contextlib.ExitStack() as killing:
            for host in ending:
                killing.callback(host.kill)
            called = [host for host in ending if host._was_called]
            for host in called:
                host.send("close")
            for host in called:
                with contextlib.suppress(OSError, EOFError, RunError):
                    for _ in range(host._unanswered):
                        host._fetch(max(0, deadline - time.monotonic()))

    def _new_host(self, orders: dict[str, Any]) -> Host:
        return _LocalHost(orders)


class _InlineHost:
    def __init__(self, make: Maker) -> None:
        self._make = make
        self.guest: Any = None

    def send(self, method: str, *arguments: Any) -> None:
        self._call = method, arguments

    def receive(self, timeout: float) -> Any:
        if self.guest is None:
            self.guest = self._make()
        method, arguments = self._call
        return getattr(self.guest, method)(*arguments)


class InlineHosts(Hosts):
    """Keeps the objects in this process, where they take turns."""

    def start(self, make: Maker) -> Any:
        return _InlineHost(make)

    def stop(self, hosts: Sequence[Any] | None = None) -> None:
        with contextlib.ExitStack() as closing:
            for guest in filter(None, (host.guest for host in hosts or ())):
                closing.callback(guest.close)


def require_ray() -> None:
    if importlib.util.find_spec("ray") is None:
        raise InputError("a cluster needs the extra: pip install '.[ray]'")


@contextlib.contextmanager
def open_hosts(address: str | None, plugin_files: Sequence[Path] = ()) -> Iterator[Hosts]:
    """Local worker processes; or, with an address, actors on that Ray cluster. All end with the block."""
    with contextlib.ExitStack() as resources:
        if address is None:
            hosts = Hosts(plugin_files)
        else:
            require_ray()
            from gameagents.processes.actors import RayHosts
            from gameagents.processes.connection import connected

            resources.enter_context(connected(address))
            hosts = RayHosts(plugin_files)
        resources.callback(hosts.stop)
        yield hosts
