"""A batch of plain environments, spread over worker processes."""

import logging
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from gameagents.envs.batch import Batch, Outcome, RestartBudget, Seeds, State, blank_observations, put, take
from gameagents.envs.env_list import EnvList
from gameagents.envs.interface import Arrays, Interface
from gameagents.processes.hosts import Host, HostLost, Hosts
from gameagents.seeds import derive_seed

_log = logging.getLogger(__name__)


class _Worker(NamedTuple):
    games: np.ndarray
    host: Host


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
        hosts: Hosts | None = None,
        signals: Sequence[str] = (),
    ) -> None:
        self.size = size
        self.interface = interface
        self._timeout = timeout
        self._restarts = RestartBudget(max_restarts)
        self._last_seeds = np.zeros(size, np.int64)
        self._orphaned = np.zeros(size, bool)
        self._hosts = hosts or Hosts()
        self._workers: list[_Worker] = []
        for games in np.array_split(np.arange(size), min(workers, size)):
            envs = partial(EnvList, make, len(games), interface, max_restarts, signals, int(games[0]))
            self._workers.append(_Worker(games, self._hosts.start(envs)))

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
                        derive_seed(s, "restart") for s in self._last_seeds[own].tolist()
                    ]
                seeded = seeds is not None or self._orphaned[own].any()
                own_seeds = self._last_seeds[own].tolist() if seeded else None
                worker.host.send("reset", own - worker.games[0], own_seeds)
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
            worker.host.send("step", games[rows] - worker.games[0], take(actions, rows))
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
            worker.host.send("get_state")
        states = [self._receive(worker) for worker in self._workers]
        return None if None in states else {"envs": [env for state in states for env in state["envs"]]}

    def set_state(self, state: State) -> bool:
        self._last_seeds[:] = [env["last_seed"] for env in state["envs"]]
        for worker in self._workers:
            worker.host.send("set_state", {"envs": [state["envs"][game] for game in worker.games]})
        restored = [self._receive(worker) for worker in self._workers]
        return all(restored)

    def draw(self, game: int) -> np.ndarray | None:
        [(worker, _)] = self._shares(np.array([game]))
        worker.host.send("draw", game - worker.games[0])
        return self._receive(worker)

    def close(self) -> None:
        self._hosts.stop([worker.host for worker in self._workers])

    def _shares(self, games: np.ndarray) -> list[tuple[_Worker, np.ndarray]]:
        """Each worker that has some of `games`, with their rows."""
        shares = [(w, np.flatnonzero((games >= w.games[0]) & (games <= w.games[-1]))) for w in self._workers]
        return [(worker, rows) for worker, rows in shares if len(rows)]

    def _receive(self, worker: _Worker) -> Any:
        """The answer, or None after replacing a lost worker, whose games then need resetting."""
        try:
            return worker.host.receive(self._timeout)
        except HostLost as cause:
            worker.host.kill()
            self._orphaned[worker.games] = True
            _log.warning(self._restarts.spend(int(worker.games[0]), cause))
            worker.host.restart()
            return None
