"""Hosts as Ray actors.

Ray places the actors and watches over them. Calls go over a socket of their own, as a local worker's do.
"""

import contextlib
import os
import socket
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from multiprocessing import AuthenticationError
from multiprocessing.connection import Client, Connection, Listener
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from gameagents.cluster.hosts import Host, Hosts
from gameagents.cluster.worker import serve
from gameagents.errors import RunError
from gameagents.registry import module_name

_START_SECONDS = 120
_SHUN_SECONDS = 60  # Ray takes up to about half as long to declare a silent node dead


# With no processor reserved, the nodes that are left can always take over a lost one's work.
@ray.remote(num_cpus=0)
class _Actor:
    def listen(self, orders: dict[str, Any], plugins: dict[str, bytes]) -> Any:
        os.environ["OMP_NUM_THREADS"] = "1"
        sys.path += [folder for folder in orders["path"] if folder not in sys.path]
        # Among Ray's own temporary files, as a killed actor cannot clear up.
        folder = tempfile.mkdtemp(dir=ray.get_runtime_context().get_temp_dir()) if plugins else ""
        self._orders = {**orders, "plugin_files": [Path(folder, name) for name in plugins]}
        for path, source in zip(self._orders["plugin_files"], plugins.values(), strict=True):
            path.write_bytes(source)
        self._listener = Listener((ray.util.get_node_ip_address(), 0), authkey=orders["key"])
        return self._listener.address

    def serve(self) -> None:
        connection = None
        with self._listener:
            while connection is None:
                with contextlib.suppress(AuthenticationError, EOFError, ConnectionError):
                    connection = self._listener.accept()
        serve(_without_delay(connection), self._orders)


def _without_delay(connection: Connection) -> Connection:
    """A long message is written in two parts, and Nagle's algorithm would hold the second back."""
    with socket.fromfd(connection.fileno(), socket.AF_INET, socket.SOCK_STREAM) as same_socket:
        same_socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        same_socket.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    return connection


class _Placement:
    """Shares the actors among the nodes by their processors."""

    def __init__(self) -> None:
        self._load: Counter[str] = Counter()
        self._lost_at: dict[str, float] = {}

    def processors(self) -> dict[str, float]:
        offered = {node["NodeID"]: node["Resources"].get("CPU", 0) for node in ray.nodes() if node["Alive"]}
        if not any(offered.values()):
            raise RunError("no node of the cluster offers a processor")
        return {node: count for node, count in offered.items() if count}

    def take(self) -> str:
        processors = self.processors()
        shunned = [node for node, when in self._lost_at.items() if time.monotonic() - when < _SHUN_SECONDS]
        node = min(processors, key=lambda node: (node in shunned, (self._load[node] + 1) / processors[node]))
        self._load[node] += 1
        return node

    def give_back(self, node: str) -> None:
        self._load[node] -= 1

    def shun(self, node: str) -> None:
        self._lost_at[node] = time.monotonic()


class _RayHost(Host):
    _serving: Any
    """The actor's one long call, which ends only with it."""

    def __init__(self, orders: dict[str, Any], plugins: dict[str, bytes], placement: _Placement) -> None:
        self._plugins, self._placement = plugins, placement
        super().__init__(orders)

    def has_vanished(self) -> bool:
        return self._vanished

    def look_for(self) -> None:
        self._vanished = bool(ray.wait([self._serving], timeout=0)[0])

    def give_up(self) -> None:
        self._placement.shun(self._node)
        super().give_up()

    def _start(self, orders: dict[str, Any]) -> None:
        self._node, self._vanished = self._placement.take(), False
        # A soft wish is ignored for an actor that reserves nothing.
        where = NodeAffinitySchedulingStrategy(self._node, soft=False)
        self._actor = _Actor.options(scheduling_strategy=where).remote()  # type: ignore[attr-defined]
        self._address = self._actor.listen.remote(orders, self._plugins)
        self._serving = self._actor.serve.remote()

    def _connect(self, key: bytes) -> Connection:
        try:
            address = ray.get(self._address, timeout=_START_SECONDS)
        except RayTaskError as error:
            raise RunError(f"a worker could not start on the cluster:\n{error}") from None
        except RayError:
            raise EOFError from None
        return _without_delay(Client(address, authkey=key))

    def _end(self) -> None:
        if self._actor is not None:
            ray.kill(self._actor)
            self._placement.give_back(self._node)
        self._actor = None


class RayHosts(Hosts):
    on_cluster = True

    def __init__(self, plugin_files: Sequence[Path]) -> None:
        super().__init__(plugin_files)
        self.own_ip = ray.util.get_node_ip_address()
        self._plugins = {f"{module_name(path)}.py": path.read_bytes() for path in plugin_files}
        self._placement = _Placement()

    def processors(self) -> int:
        return max(1, int(sum(self._placement.processors().values())))

    def _new_host(self, orders: dict[str, Any]) -> Host:
        return _RayHost(orders, self._plugins, self._placement)
