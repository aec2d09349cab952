"""A batch of plain environments, spread over worker processes."""

from collections.abc import Callable, Sequence
from functools import partial

import gymnasium
import numpy as np

from gameagents.envs.batch import Batch, Outcome, Seeds, State, blank_observations, put, take
from gameagents.envs.env_list import EnvList
from gameagents.envs.interface import Arrays, Interface
from gameagents.processes.hosts import Hosts, Maker
from gameagents.processes.supervisor import RestartBudget, Supervisor
from gameagents.seeds import derive_seed


class WorkerBatch(Batch):
    """A worker is known by the index of its first game. The games of one that is lost need resetting."""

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
        self.size, self.interface = size, interface
        self._last_seeds, self._orphaned = np.zeros(size, np.int64), np.zeros(size, bool)
        self._games_of = {int(own[0]): own for own in np.array_split(np.arange(size), min(workers, size))}

        def maker(first: int, is_replacement: bool) -> Maker:
            self._orphaned[self._games_of[first]] = is_replacement
            return partial(EnvList, make, len(self._games_of[first]), interface, max_restarts, signals, first)

        self._workers = Supervisor(
            hosts or Hosts(), self._games_of, maker, RestartBudget(max_restarts), timeout
        )

    def reset(self, games: np.ndarray, seeds: Seeds = None) -> Arrays:
        observation, pending = blank_observations(self.interface, len(games)), self._rows_by_worker(games)
        if seeds is not None:
            self._last_seeds[games] = seeds

        def seeds_of(own: np.ndarray) -> Seeds:
            if seeds is None and not self._orphaned[own].any():
                return None
            if seeds is None:
                self._last_seeds[own] = [derive_seed(s, "restart") for s in self._last_seeds[own].tolist()]
            return self._last_seeds[own].tolist()

        while pending:
            calls = {first: (games[rows] - first, seeds_of(games[rows])) for first, rows in pending.items()}
            for first, seen in self._workers.ask("reset", calls).items():
                rows = pending.pop(first)
                put(observation, rows, seen)
                self._orphaned[games[rows]] = False
        return observation

    def step(self, games: np.ndarray, actions: Arrays) -> Outcome:
        outcome = Outcome.empty(self.interface, len(games))
        outcome.void[:] = True
        shares = self._rows_by_worker(np.where(self._orphaned[games], -1, games))  # orphans stay void
        calls = {first: (games[rows] - first, take(actions, rows)) for first, rows in shares.items()}
        for first, result in self._workers.ask("step", calls).items():
            outcome.put(shares[first], result)
            if (result.terminated | result.truncated).any():
                self._workers.restarts.renew([first])
        return outcome

    def get_state(self) -> State | None:
        if self._orphaned.any():
            return None
        states = list(self._workers.ask("get_state", self._workers.to_all()).values())
        if len(states) < len(self._games_of) or None in states:
            return None
        return {"envs": [env for state in states for env in state["envs"]]}

    def set_state(self, state: State) -> bool:
        envs = state["envs"]
        self._last_seeds[:] = [env["last_seed"] for env in envs]
        calls = {first: [{"envs": envs[first : first + len(own)]}] for first, own in self._games_of.items()}
        return sum(self._workers.ask("set_state", calls).values()) == len(calls)

    def draw(self, game: int) -> np.ndarray | None:
        [first] = self._rows_by_worker(np.array([game]))
        return self._workers.ask("draw", {first: [game - first]}).get(first)

    def close(self) -> None:
        self._workers.close()

    def _rows_by_worker(self, games: np.ndarray) -> dict[int, np.ndarray]:
        """For each worker that has some of `games`."""
        rows = {n: np.flatnonzero((games >= n) & (games <= own[-1])) for n, own in self._games_of.items()}
        return {first: own for first, own in rows.items() if len(own)}
