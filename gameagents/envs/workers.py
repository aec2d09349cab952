"""A batch of plain environments, spread over worker processes."""

import contextlib
import logging
import os
import pickle
import secrets
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from multiprocessing.connection import Client, Connection
from pathlib import Path
from typing import Any

import cloudpickle
import gymnasium
import numpy as np

from gameagents.envs.batch import Batch, Outcome, RestartBudget, Seeds, State, blank_observations, put, take
from gameagents.envs.interface import Arrays, Interface
from gameagents.envs.worker import kill_family
from gameagents.seeds import derive_seed

_CLOSE_SECONDS = 5.0
_log = logging.getLogger(__name__)


class _WorkerLost(Exception):
    pass


class _Worker:
    def __init__(self, games: np.ndarray, orders: dict[str, Any]) -> None:
        self.games = games
        self._orders = orders
        self._start()

    def _start(self) -> None:
        self._key = secrets.token_bytes(16)
        self._connection: Connection | None = None
        # In a session of its own, Ctrl-C reaches only the parent, which decides when workers end.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "gameagents.envs.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, "OMP_NUM_THREADS": "1"},
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        assert self._process.stdin is not None
        pickle.dump({**self._orders, "key": self._key}, self._process.stdin)
        self._process.stdin.flush()

    def send(self, method: str, *arguments: Any) -> None:
        """A worker that has died is noticed by `receive`."""
        with contextlib.suppress(OSError, EOFError):
            for line in (self._process.stdout or ()) if self._connection is None else ():
                key, _, address = os.fsdecode(line).strip().partition(" ")
                if key == self._key.hex():
                    self._connection = Client(address, authkey=self._key)
                    break
            if self._connection is not None:
                self._connection.send((method, arguments))

    def receive(self, timeout: float) -> Any:
        try:
            if self._connection is None:
                raise EOFError
            if not self._connection.poll(timeout):
                raise _WorkerLost(f"its worker gave no answer in {timeout:g} s (env.timeout_seconds)")
            result, notices = self._connection.recv()
        except (OSError, EOFError):
            raise _WorkerLost("its worker process died") from None
        for notice in notices:
            _log.warning(notice)
        if isinstance(result, Exception):
            raise result
        return result

    def restart(self) -> None:
        self.kill()
        self._start()

    def ask_to_close(self) -> None:
        if self._connection is not None:
            self.send("close")

    def wait_until(self, deadline: float) -> None:
        # Answers that nobody awaits any more are read, or the worker could block on sending them.
        with contextlib.suppress(OSError, EOFError):
            while self._connection is not None and self._connection.poll(max(0, deadline - time.monotonic())):
                self._connection.recv_bytes()

    def kill(self) -> None:
        if self._process.returncode is None:
            kill_family(self._process.pid)
            self._process.communicate()
        if self._connection is not None:
            self._connection.close()


class WorkerBatch(Batch):
    def __init__(
        self,
        make: Callable[[], gymnasium.Env],
        size: int,
        interface: Interface,
        *,
        workers: int,
        max_restarts: int = 3,
        timeout: float = 600.0,
        plugin_files: Sequence[Path] = (),
    ) -> None:
        self.size = size
        self.interface = interface
        self._timeout = timeout
        self._restarts = RestartBudget(max_restarts)
        self._last_seeds = np.zeros(size, np.int64)
        self._orphaned = np.zeros(size, bool)
        self._workers: list[_Worker] = []
        for games in np.array_split(np.arange(size), min(workers, size)):
            env_list = {"make": make, "size": len(games), "interface": interface}
            env_list |= {"max_restarts": max_restarts, "first_index": int(games[0])}
            orders = {"path": sys.path, "plugin_files": plugin_files, "env_list": cloudpickle.dumps(env_list)}
            self._workers.append(_Worker(games, orders))

    def reset(self, games: np.ndarray, seeds: Seeds = None) -> Arrays:
        observation = blank_observations(self.interface, len(games))
        if seeds is not None:
            self._last_seeds[games] = seeds
        pending = self._shares(games)
        while pending:
            for worker, rows in pending:
                own = games[rows]
                if seeds is None and self._orphaned[own].any():
                    self._last_seeds[own] = [
                        derive_seed(int(seed), "restart") for seed in self._last_seeds[own]
                    ]
                seeded = seeds is not None or self._orphaned[own].any()
                worker.send(
                    "reset", own - worker.games[0], self._last_seeds[own].tolist() if seeded else None
                )
            lost = []
            for worker, rows in pending:
                if (result := self._receive(worker)) is None:
                    lost.append((worker, rows))
                else:
                    put(observation, rows, result)
                    self._orphaned[games[rows]] = False
            pending = lost
        return observation

    def step(self, games: np.ndarray, actions: Arrays) -> Outcome:
        outcome = Outcome.empty(self.interface, len(games))
        outcome.void[:] = True
        shares = [(worker, rows[~self._orphaned[games[rows]]]) for worker, rows in self._shares(games)]
        shares = [(worker, rows) for worker, rows in shares if len(rows)]
        for worker, rows in shares:
            worker.send("step", games[rows] - worker.games[0], take(actions, rows))
        for worker, rows in shares:
            if (result := self._receive(worker)) is not None:
                outcome.put(rows, result)
                if (result.terminated | result.truncated).any():
                    self._restarts.renew(int(worker.games[0]))
        return outcome

    def get_state(self) -> State | None:
        if self._orphaned.any():
            return None
        for worker in self._workers:
            worker.send("get_state")
        states = [self._receive(worker) for worker in self._workers]
        return None if None in states else {"envs": [env for state in states for env in state["envs"]]}

    def set_state(self, state: State) -> bool:
        self._last_seeds[:] = [env["last_seed"] for env in state["envs"]]
        for worker in self._workers:
            worker.send("set_state", {"envs": [state["envs"][game] for game in worker.games]})
        restored = [self._receive(worker) for worker in self._workers]
        return all(restored)

    def draw(self, game: int) -> np.ndarray | None:
        [(worker, _)] = self._shares(np.array([game]))
        worker.send("draw", game - worker.games[0])
        return self._receive(worker)

    def close(self) -> None:
        deadline = time.monotonic() + _CLOSE_SECONDS
        try:
            for worker in self._workers:
                worker.ask_to_close()
            for worker in self._workers:
                worker.wait_until(deadline)
        finally:
            while self._workers:
                self._workers.pop().kill()

    def _shares(self, games: np.ndarray) -> list[tuple[_Worker, np.ndarray]]:
        """Each worker that has some of `games`, with their rows."""
        shares = [
            (worker, np.flatnonzero((games >= worker.games[0]) & (games <= worker.games[-1])))
            for worker in self._workers
        ]
        return [(worker, rows) for worker, rows in shares if len(rows)]

    def _receive(self, worker: _Worker) -> Any:
        """The answer, or None after replacing a lost worker, whose games then need resetting."""
        try:
            return worker.receive(self._timeout)
        except _WorkerLost as cause:
            worker.kill()
            self._orphaned[worker.games] = True
            _log.warning(self._restarts.spend(int(worker.games[0]), cause))
            worker.restart()
            return None
