"""Keeps a batch of games going: resets each in the step in which it ends, and counts its episodes."""

import logging
from typing import NamedTuple

import numpy as np

from gameagents.envs.batch import Batch, State, put, take
from gameagents.envs.interface import Arrays
from gameagents.envs.signals import SignalSums
from gameagents.seeds import derive_seed

_log = logging.getLogger(__name__)


class Episode(NamedTuple):
    """The game's own return, and the length in agent steps."""

    score: float
    length: int


class Step(NamedTuple):
    """What one step of all the games gave, with one row for each."""

    reward: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    void: np.ndarray
    """The step did not take place. Learn nothing from it."""
    ended: np.ndarray
    """The indices of the games that were reset, for any of the three reasons."""
    final_observation: Arrays
    """One row for each of `ended`."""


class Stepper:
    """A run's games. Each is reset in the step in which its episode ends."""

    observation: Arrays
    """What to act on next: an array for each entry and mask, with one row a game."""
    signals: Arrays
    """Those of the latest step."""
    timed_out: np.ndarray
    """The games that the latest step truncated at a time limit, and not just to stagger their episodes."""
    _scores: np.ndarray
    _lengths: np.ndarray
    _cuts: np.ndarray
    """The length at which each game's episode is cut; 0 for none."""

    def __init__(self, batch: Batch, seed: int, stagger_steps: int | None = None, window: int = 100) -> None:
        """With `stagger_steps`, the first episodes are cut at lengths spread up to it, and do not count."""
        self.batch = batch
        self._stagger_steps = stagger_steps or 0
        self.games = np.arange(batch.size)
        self._episodes: list[Episode] = []
        self.signal_sums = SignalSums(batch.size, window)
        self._restart(seed)

    def step(self, actions: Arrays) -> Step:
        """Play `actions`. Afterwards `observation` is what to act on next."""
        outcome = self.batch.step(self.games, actions)
        self._scores += outcome.reward
        self._lengths += 1
        self.signals = outcome.signals
        self.signal_sums.add(self.games, outcome.signals)
        uncounted, self.timed_out = outcome.void, outcome.truncated & ~outcome.terminated
        if self._stagger_steps:
            cut = (self._lengths == self._cuts) & ~outcome.ended
            outcome.truncated[cut], uncounted = True, uncounted | cut
        ended = np.flatnonzero(outcome.ended)
        self.observation, final = outcome.observation, take(outcome.observation, ended)
        if len(ended):
            finished = ended[~uncounted[ended]]
            self._episodes += map(Episode, self._scores[finished].tolist(), self._lengths[finished].tolist())
            self.signal_sums.end(ended, finished)
            self._scores[ended] = self._lengths[ended] = self._cuts[ended] = 0
            put(self.observation, ended, self.batch.reset(ended))
        truncated = outcome.truncated & ~outcome.terminated
        return Step(outcome.reward, outcome.terminated, truncated, outcome.void, ended, final)

    @property
    def starts(self) -> np.ndarray:
        """For each game, whether `observation` is the first of its episode."""
        return self._lengths == 0

    def signal_means(self) -> dict[str, float]:
        """Each signal's mean sum over the latest `run.score_window` episodes."""
        return self.signal_sums.means()

    def pop_episodes(self) -> list[Episode]:
        """Those that have ended since the last call, for `Advance.episodes`."""
        episodes, self._episodes = self._episodes, []
        return episodes

    def get_state(self) -> State:
        counts: State = {"scores": self._scores, "lengths": self._lengths, "cuts": self._cuts}
        counts |= {"signals": self.signal_sums.get_state()}
        return {"games": self.batch.get_state(), "observation": self.observation, **counts}

    def set_state(self, state: State | None, steps: int) -> None:
        """If the episodes cannot go on, new ones start, seeded by `steps`."""
        games = state["games"] if state and len(state["scores"]) == self.batch.size else None
        if state and games is not None and self.batch.set_state(games):
            self.observation = state["observation"]
            self._scores, self._lengths = state["scores"], state["lengths"]
            self.signal_sums.set_state(state.get("signals", self.signal_sums.get_state()))
            self._cuts = state.get("cuts", np.zeros_like(self._lengths))
            return
        _log.warning("The games could not be restored exactly, so new episodes begin.")
        self._restart(derive_seed(self._seed, f"resumed at {steps}"))

    def _restart(self, seed: int) -> None:
        self._seed = seed
        self.observation = self.batch.reset(self.games, (seed + self.games).tolist())
        self._scores = np.zeros(self.batch.size)
        self._lengths = np.zeros(self.batch.size, np.int64)
        self._cuts = -(-self._stagger_steps * (self.games + 1) // self.batch.size)


def next_observation(step: Step, games: Stepper, key: str) -> np.ndarray:
    """An array of the observations that the latest step led to, before any game was reset."""
    values = games.observation[key].copy()
    values[step.ended] = step.final_observation[key]
    return values
