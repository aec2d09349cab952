"""A run's games as a learner sees them that searches in every seat."""

import numpy as np

from gameagents.envs.forward_model import Positions
from gameagents.envs.interface import Arrays
from gameagents.envs.seats import REWARDS
from gameagents.envs.stepper import Step, Stepper, next_observation


class SelfPlay:
    """`games` are those of a learner that sets `searches`. `model` is their `ForwardModel`."""

    def __init__(self, games: Stepper) -> None:
        self._games, self.model = games, games.batch.forward_model()

    def positions(self) -> Positions:
        """One for each game."""
        return self._games.batch.positions(self._games.games)

    def play(self, actions: Arrays) -> tuple[Step, np.ndarray]:
        """Make a move in each game. Also gives the rewards as [game, seat]."""
        games, seats = self._games, len(self.model.teams)
        if REWARDS not in games.observation:
            step = games.step(actions)
            return step, step.reward[:, None]
        step = games.step({name: choices[:, None].repeat(seats, 1) for name, choices in actions.items()})
        return step, next_observation(step, games, REWARDS)
