"""Signals: numbers beside the reward that a game gives in its `info`. One that is left out counts as 0."""

from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

import numpy as np

from gameagents.envs.interface import Arrays
from gameagents.errors import BadOutput

COST = "cost"
"""A signal without being declared, wherever it is a number."""
WIN, DRAW = "win", "draw"
"""Signals that add up to 1 in an episode in which the team's return is above, or equals, the best other's."""


def read_signals(info: Mapping[str, Any], declared: Sequence[str], games: int = 1) -> Arrays:
    signals = {}
    for name in {*declared, COST} if COST in info else declared:
        values = np.ravel(info.get(name, np.zeros(games)))
        if values.dtype.kind in "biuf" and len(values) == games and np.isfinite(values).all():
            signals[name] = values.astype(float)
        elif name in declared:
            raise BadOutput(f"the signal {name!r} must be one finite number a game, but is {info[name]!r}")
    return signals


def add_signals(totals: Arrays, size: int | tuple[int, ...], rows: Any, signals: Arrays) -> None:
    """Add `signals` to these `rows` of `totals`, whose arrays have the shape `size`."""
    for name, values in signals.items():
        totals.setdefault(name, np.zeros(size))[rows] += values


class SignalSums:
    """Adds signals up over each game's episode, and keeps the sums of the latest `window` episodes."""

    def __init__(self, games: int, window: int) -> None:
        self._games, self._window = games, window
        self._episodes = 0
        self._running: Arrays = {}
        self._ended: dict[str, deque[float]] = defaultdict(lambda: deque([0.0] * self._episodes, window))

    def add(self, games: np.ndarray, signals: Arrays) -> None:
        add_signals(self._running, self._games, games, signals)

    def end(self, games: np.ndarray, counted: np.ndarray) -> None:
        """The episodes of `games` are over. Only those of the games in `counted` are kept."""
        for name, sums in self._running.items():
            self._ended[name] += sums[counted].tolist()
            sums[games] = 0
        self._episodes = min(self._episodes + len(counted), self._window)

    def means(self) -> dict[str, float]:
        return {name: fmean(sums) for name, sums in sorted(self._ended.items()) if sums}

    def get_state(self) -> list[Any]:
        return [self._running, {name: list(sums) for name, sums in self._ended.items()}, self._episodes]

    def set_state(self, state: list[Any]) -> None:
        self._running, ended, self._episodes = state
        self._ended.update({name: deque(sums, self._window) for name, sums in ended.items()})
