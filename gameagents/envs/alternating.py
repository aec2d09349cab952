"""Gives seats to a game that is declared with `players=2`.

Such a game is an ordinary environment in which each step is a move of the side to move. Observations
are from that side's point of view, and the reward is that of the side that has just moved; the other
gets its negative. Sides alternate, unless the observation has "to_move", 0 or 1.
"""

import numpy as np

from gameagents.envs.batch import Batch, Outcome, Seeds
from gameagents.envs.forward_model import Positions
from gameagents.envs.interface import Arrays
from gameagents.envs.seats import ACTING, REWARDS, SeatedInterface, Seats
from gameagents.envs.wrappers import BatchWrapper

_IS_THE_SIDE = np.eye(2, dtype=bool)
_SIGNS = 2.0 * _IS_THE_SIDE - 1


class Alternating(BatchWrapper):
    _saved = ("moves", "side")

    def __init__(self, inner: Batch) -> None:
        super().__init__(inner)
        seat = inner.interface
        self.interface = SeatedInterface(seat, Seats(("0", "1"), seat.observation_space, seat.action_space))
        self._moves, self._side = np.zeros((2, inner.size), np.int64)

    def reset(self, games: np.ndarray, seeds: Seeds = None) -> Arrays:
        self._moves[games] = 0
        return self._seated(games, self.inner.reset(games, seeds), np.zeros((len(games), 2)))

    def step(self, games: np.ndarray, actions: Arrays) -> Outcome:
        side, rows = self._side[games], np.arange(len(games))
        outcome = self.inner.step(games, {name: choices[rows, side] for name, choices in actions.items()})
        self._moves[games] += 1
        rewards = outcome.reward[:, None] * _SIGNS[side]
        return outcome._replace(observation=self._seated(games, outcome.observation, rewards))

    def positions(self, games: np.ndarray) -> Positions:
        return self.inner.positions(games)._replace(movers=self._side[games])

    def _seated(self, games: np.ndarray, observation: Arrays, rewards: np.ndarray) -> Arrays:
        side = observation["to_move"].ravel() if "to_move" in observation else self._moves[games] % 2
        self._side[games] = side
        both = {key: array[:, None].repeat(2, 1) for key, array in observation.items()}
        return both | {ACTING: _IS_THE_SIDE[self._side[games]], REWARDS: rewards}
