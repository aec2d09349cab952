"""Changes to the course of episodes, for any batch."""

import numpy as np

from gameagents.envs.batch import Batch, Outcome, Seeds, State, take
from gameagents.envs.forward_model import ForwardModel, Positions
from gameagents.envs.interface import Arrays
from gameagents.errors import RunError


class BatchWrapper(Batch):
    _saved: tuple[str, ...] = ()
    """Its own state: the names of its arrays, without their underscores."""

    def __init__(self, inner: Batch) -> None:
        self.inner = inner
        self.interface = inner.interface
        self.size = inner.size

    def reset(self, games: np.ndarray, seeds: Seeds = None) -> Arrays:
        return self.inner.reset(games, seeds)

    def step(self, games: np.ndarray, actions: Arrays) -> Outcome:
        return self.inner.step(games, actions)

    def get_state(self) -> State | None:
        inner, own = self.inner.get_state(), {name: getattr(self, f"_{name}").copy() for name in self._saved}
        return {"inner": inner, **own} if inner and own else inner

    def set_state(self, state: State) -> bool:
        for name in self._saved:
            getattr(self, f"_{name}")[:] = state[name]
        return self.inner.set_state(state["inner"] if self._saved else state)

    def draw(self, game: int) -> np.ndarray | None:
        return self.inner.draw(game)

    def as_text(self, game: int) -> str | None:
        return self.inner.as_text(game)

    def forward_model(self) -> ForwardModel:
        return self.inner.forward_model()

    def positions(self, games: np.ndarray) -> Positions:
        return self.inner.positions(games)

    def close(self) -> None:
        self.inner.close()


class ActionRepeat(BatchWrapper):
    """Plays each action several times, or until it is no longer legal, and adds up the rewards."""

    def __init__(self, inner: Batch, times: int) -> None:
        super().__init__(inner)
        self._times = times

    def step(self, games: np.ndarray, actions: Arrays) -> Outcome:
        outcome = self.inner.step(games, actions)
        for _ in range(self._times - 1):
            rows = np.flatnonzero(~outcome.ended & self.interface.is_legal(outcome.observation, actions))
            if not len(rows):
                break
            again = self.inner.step(games[rows], take(actions, rows))
            outcome.put(rows, again._replace(reward=again.reward + outcome.reward[rows]))
        return outcome


class StepLimit(BatchWrapper):
    """Truncates episodes after so many agent steps."""

    _saved = ("steps",)

    def __init__(self, inner: Batch, limit: int) -> None:
        super().__init__(inner)
        self._limit = limit
        self._steps = np.zeros(inner.size, np.int64)

    def reset(self, games: np.ndarray, seeds: Seeds = None) -> Arrays:
        self._steps[games] = 0
        return self.inner.reset(games, seeds)

    def step(self, games: np.ndarray, actions: Arrays) -> Outcome:
        outcome = self.inner.step(games, actions)
        self._steps[games] += 1
        outcome.truncated[(self._steps[games] >= self._limit) & ~outcome.ended] = True
        return outcome


class EndlessEpisode(RunError):
    pass


class EpisodeGuard(StepLimit):
    """For work that waits for episodes to end. Cutting them short would give a wrong score in silence."""

    def step(self, games: np.ndarray, actions: Arrays) -> Outcome:
        if self._steps[games].max() >= self._limit:
            raise EndlessEpisode(
                f"an episode has not ended after {self._limit:,} steps. Set env.max_episode_steps: "
                "lower to cut episodes short, or higher to wait longer."
            )
        self._steps[games] += 1
        return self.inner.step(games, actions)
