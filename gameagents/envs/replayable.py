"""One environment, with all that is needed to bring its episode about again."""

import copy
from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np

from gameagents.envs.checks import one_reward
from gameagents.envs.interface import Interface


class ReplayableEnv:
    """Saves a game that cannot save itself, as the `start` and the `actions` of its episode.

    `observation`, `mask` and `info` are the latest. `mask` is None unless it comes beside the observation.
    """

    MAX_STEPS = 20_000
    """In a longer episode `actions` is None, as it is for a game that has its own `get_state`."""

    def __init__(self, env: Any, interface: Interface) -> None:
        self.env: gymnasium.Env = env
        self._interface = interface
        self.start: dict[str, Any] = {}
        self.actions: list[Any] | None = []
        self.is_over = False

    @property
    def generator(self) -> np.random.BitGenerator:
        return self.env.unwrapped.np_random.bit_generator

    def reset(self, seed: int | None) -> None:
        self.start = {"generator": self.generator.state} if seed is None else {"seed": seed}
        self.actions, self.is_over = None if hasattr(self.env, "get_state") else [], False
        self.show(*self.env.reset(seed=seed))

    def step(self, action: Any) -> tuple[float, bool, bool]:
        """Gives the reward, and whether the episode is terminated and truncated."""
        if self.actions is not None and len(self.actions) < self.MAX_STEPS:
            self.actions.append(action if isinstance(action, int) else copy.deepcopy(action))
        else:
            self.actions = None
        observation, reward, terminated, truncated, info = self.env.step(action)
        self.is_over = bool(terminated or truncated)
        self.show(observation, info)
        return one_reward(reward), bool(terminated), bool(truncated)

    def play_again(self, start: dict[str, Any], actions: Sequence[Any]) -> bool:
        """Tell whether the episode lasted for all the actions."""
        if "generator" in start:
            self.generator.state = start["generator"]
        self.reset(start.get("seed"))
        for action in actions:
            if self.is_over:
                return False
            self.step(action)
        return True

    def show(self, observation: Any, info: dict[str, Any]) -> None:
        self.observation, self.info = observation, info
        self.mask = self._interface.outside_mask(self.env, info)
