"""Objects that live in other processes: local workers, or Ray actors. Both talk in the same way."""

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

from gameagents.cluster.addresses import LOOPBACK
from gameagents.cluster.worker import kill_family, post
from gameagents.errors import InputError

_CLOSE_SECONDS = 5.0
_WATCH_SECONDS = 1.0
_log = logging.getLogger(__name__)


class HostLost(Exception):
    """The process has died or fallen silent. `Host.restart` gives a new one, with a new object."""


class Host(ABC):
    """Each `send` calls a method of the object, and a `receive` gives its result or raises its error."""

    def __init__(self, orders: dict[str, Any]) -> None:
        self._orders = orders
        self.connection: Connection | None = None
        self._begin()

    @abstractmethod
    def _start(self, orders: dict[str, Any]) -> None:
        """Start the process, without waiting for it."""

    @abstractmethod
    def _connect(self, key: bytes) -> Connection:
        """Wait for the process. Raises OSError or EOFError if it does not come up."""

    @abstractmethod
    def _end(self) -> None: ...

    def has_vanished(self) -> bool:
        """Whether it is known to be gone, although its connection has not closed."""
        return False

    def send(self, method: str, *arguments: Any) -> None:
        """A process that has died is noticed by `receive`."""
        with contextlib.suppress(OSError, EOFError):
            if self.connection is None:
                self.connection = self._connect(self._key)
            post(self.connection, (method, arguments))

    def receive(self, timeout: float) -> Any:
        try:
            if not ready([self], timeout):
                raise HostLost(f"its worker gave no answer in {timeout:g} s (env.timeout_seconds)")
            if self.connection is None or self.has_vanished():
                raise EOFError
            result, notices = self.connection.recv()
        except (OSError, EOFError):
            raise HostLost("its worker process died") from None
        for notice in notices:
            _log.warning(notice)
        if isinstance(result, Exception):
            raise result
        return result

    def restart(self) -> None:
        self.give_up()
        self._begin()

    def give_up(self) -> None:
        """Kill it, as one that is lost."""
        self.kill()

    def kill(self) -> None:
        self._end()
        if self.connection is not None:
            self.connection.close()
        self.connection = None

    def look_for(self) -> None:  # noqa: B027 - a local process cannot vanish without a word
        """Find out what `has_vanished` is to say. Called when an answer is slow to come."""

    def _begin(self) -> None:
        self._key = secrets.token_bytes(16)
        self._start({**self._orders, "key": self._key})


def ready(hosts: Sequence[Host], timeout: float) -> list[Host]:
    """Wait until some of the hosts have an answer or are lost. Gives none after `timeout` seconds."""
    deadline = time.monotonic() + timeout
    while True:
        if lost := [host for host in hosts if host.connection is None or host.has_vanished()]:
            return lost
        left = max(0.0, deadline - time.monotonic())
        answered = wait([host.connection for host in hosts if host.connection], min(left, _WATCH_SECONDS))
        if answered:
            return [host for host in hosts if host.connection in answered]
        for host in hosts:
            host.look_for()
        if left <= _WATCH_SECONDS:
            return []


def start_tethered(module: str, **environment: str) -> "subprocess.Popen[bytes]":
    """Start one of our programs, which is to end when its standard input closes."""
    # In a session of its own, Ctrl-C reaches only the parent, which decides when it ends.
    return subprocess.Popen(
        [sys.executable, "-P", "-m", module],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env={**os.environ, **environment},
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
    )


class _LocalHost(Host):
    def _start(self, orders: dict[str, Any]) -> None:
        self._process = start_tethered("gameagents.cluster.worker", OMP_NUM_THREADS="1")
        assert self._process.stdin is not None
        pickle.dump({**orders, "parent": os.getpid()}, self._process.stdin)
        self._process.stdin.flush()

    def _connect(self, key: bytes) -> Connection:
        for line in (self._process.stdout or ()) if self._process.returncode is None else ():
            printed_key, _, address = os.fsdecode(line).strip().partition(" ")
            if printed_key == key.hex():
                return Client(address, authkey=key)
        raise EOFError

    def _end(self) -> None:
        if self._process.returncode is None:
            kill_family(self._process.pid)
            self._process.communicate()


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

    def start(self, make: Callable[[], Any]) -> Host:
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
            for host in ending:
                if host.connection is not None:
                    host.send("close")
            for connection in filter(None, (host.connection for host in ending)):
                # Answers that nobody awaits any more are read, or the host could block on sending them.
                with contextlib.suppress(OSError, EOFError):
                    while connection.poll(max(0, deadline - time.monotonic())):
                        connection.recv_bytes()

    def abandon(self, host: Host) -> None:
        """End a host that is lost, without waiting for it."""
        host.give_up()
        self.stop([host])

    def _new_host(self, orders: dict[str, Any]) -> Host:
        return _LocalHost(orders)


class _InlineHost:
    def __init__(self, make: Callable[[], Any]) -> None:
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

    def start(self, make: Callable[[], Any]) -> Any:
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
            from gameagents.cluster.actors import RayHosts
            from gameagents.cluster.connection import connected

            resources.enter_context(connected(address))
            hosts = RayHosts(plugin_files)
        resources.callback(hosts.stop)
        yield hosts
