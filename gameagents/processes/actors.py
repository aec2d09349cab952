"""Hosts as Ray actors, through Ray's public interface alone."""

import os
import sys
import tempfile
import time
from collections import Counter, deque
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import GetTimeoutError, RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from gameagents.errors import RunError
from gameagents.processes.hosts import Host, Hosts, Maker
from gameagents.processes.worker import Guest
from gameagents.registry import module_name

_SHUN_SECONDS = 60  # Ray takes up to about half as long to declare a silent node dead


# With no processor reserved, the nodes that are left can always take over a lost one's work.
@ray.remote(num_cpus=0)
class _Actor:
    def start(self, orders: dict[str, Any], plugins: dict[str, bytes]) -> None:
        os.environ["OMP_NUM_THREADS"] = "1"
        sys.path += [folder for folder in orders["path"] if folder not in sys.path]
        # Among Ray's own temporary files, as a killed actor cannot clear up.
        folder = tempfile.mkdtemp(dir=ray.get_runtime_context().get_temp_dir()) if plugins else ""
        files = [Path(folder, name) for name in plugins]
        for path, source in zip(files, plugins.values(), strict=True):
            path.write_bytes(source)
        self._guest = Guest({**orders, "plugin_files": files})

    def answer(self, call: bytes) -> bytes:
        return self._guest.answer(call)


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
    def __init__(self, orders: dict[str, Any], plugins: dict[str, bytes], placement: _Placement) -> None:
        self._plugins, self._placement = plugins, placement
        super().__init__(orders)

    def _start(self) -> None:
        self._node = self._placement.take()
        # A soft wish is ignored for an actor that reserves nothing.
        where = NodeAffinitySchedulingStrategy(self._node, soft=False)
        kind = _Actor.options(scheduling_strategy=where, enable_task_events=False)  # type: ignore[attr-defined]
        self._actor = kind.remote()
        self._starting = self._actor.start.remote(self._orders, self._plugins)
        self._answers: deque[Any] = deque()

    def _post(self, call: bytes) -> None:
        if self._actor is not None:
            self._answers.append(self._actor.answer.remote(call))

    def _fetch(self, timeout: float) -> bytes:
        if self._actor is None:
            raise EOFError
        try:
            if self._starting is not None:
                self._starting = ray.get(self._starting, timeout=timeout)
            return ray.get(self._answers.popleft(), timeout=timeout)
        except GetTimeoutError:
            raise TimeoutError from None
        except RayTaskError as error:
            raise RunError(f"a worker could not start on the cluster:\n{error}") from None
        except RayError:
            raise EOFError from None

    def kill(self) -> None:
        if self._actor is not None:
            ray.kill(self._actor)
            self._placement.give_back(self._node)
        self._actor = None

    def restart(self, make: Maker) -> None:
        self._placement.shun(self._node)
        super().restart(make)

    @staticmethod
    def ready(hosts: Sequence[Any], timeout: float) -> list[Host]:
        by_answer = {host._answers[0]: host for host in hosts}
        answered, _ = ray.wait(list(by_answer), timeout=timeout)
        return [by_answer[answer] for answer in answered]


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
