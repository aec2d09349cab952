"""Epsilon-greedy exploration whose random actions can last: Dabney, Ostrovski and Barreto 2021."""

from typing import Any

import numpy as np
import torch

from gameagents.agents import Agent
from gameagents.agents.baselines import RandomAgent
from gameagents.envs.batch import put, take
from gameagents.envs.interface import Arrays
from gameagents.envs.stepper import Stepper


class EpsilonGreedy:
    def __init__(self, agent: Agent, games: Stepper, longest: int) -> None:
        self._interface, self._games, self._longest = agent.interface, games, longest
        self._random = RandomAgent(agent.interface, agent.config).player(games.batch.size)
        self._steps_left = np.zeros(games.batch.size, np.int64)
        self._latest: Arrays = {}

    def override(self, actions: Arrays, share: float) -> None:
        """Put random legal actions in the place of about `share` of all those that it is given."""
        observation = self._games.observation
        if self._steps_left.any():
            self._steps_left *= ~self._games.starts & self._interface.is_legal(observation, self._latest)
            going_on = np.flatnonzero(self._steps_left)
            put(actions, going_on, take(self._latest, going_on))
        chance = share / (share + (1 - share) * (1 + self._longest) / 2)
        draws = torch.rand(len(self._steps_left)).numpy()
        starting = np.flatnonzero((draws < chance) & (self._steps_left == 0))
        if len(starting):
            masks = {key: observation[key][starting] for key in self._interface.mask_shapes}
            put(actions, starting, self._random.act(starting, masks))
            self._steps_left[starting] = 1 + torch.randint(self._longest, (len(starting),)).numpy()
        self._steps_left = np.maximum(self._steps_left - 1, 0)
        self._latest = {name: choices.copy() for name, choices in actions.items()}

    def get_state(self) -> dict[str, Any]:
        return {"steps_left": self._steps_left, "latest": self._latest}

    def set_state(self, state: dict[str, Any]) -> None:
        self._steps_left, self._latest = state["steps_left"], state["latest"]
