"""Plays a game at random, and keeps exactly what it gave, for the checks to compare."""

import copy
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np
import torch

from gameagents.agents.baselines import RandomAgent
from gameagents.agents.players import player_for
from gameagents.config.resolution import Config
from gameagents.envs.interface import Arrays
from gameagents.envs.launch import env_maker, read_whole_interface
from gameagents.envs.seats import ACTING


class Violation(Exception):
    def __init__(self, detail: str, remedy: str) -> None:
        super().__init__(detail)
        self.remedy = remedy


@dataclass
class Moment:
    """What a reset or a step gave."""

    original: Any
    observation: Any
    """A copy, taken at once."""
    mask: Any
    action: Any = None
    reward: Any = 0.0
    terminated: Any = False
    truncated: Any = False

    @property
    def ended(self) -> bool:
        return bool(self.terminated or self.truncated)


class Probe:
    def __init__(self, config: Config, envs: ExitStack, max_steps: int) -> None:
        self.config = config
        self.interface = read_whole_interface(config)
        self.max_steps = max_steps
        self._envs = envs
        self._random = player_for(RandomAgent(self.interface.seat, config), self.interface, 1)

    def new_env(self, render_mode: str | None = None) -> gymnasium.Env:
        return self._envs.enter_context(env_maker(self.config, render_mode)())

    def reset(self, env: gymnasium.Env, seed: int | None) -> Moment:
        result = env.reset(seed=seed)
        if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
            raise Violation("reset() does not give a pair", "End it with `return observation, {}`.")
        return Moment(result[0], copy.deepcopy(result[0]), self.interface.outside_mask(env, result[1]))

    def step(self, env: gymnasium.Env, action: Any) -> Moment:
        result = env.step(copy.deepcopy(action))
        if not (isinstance(result, tuple) and len(result) == 5):
            remedy = "End it with `return observation, reward, terminated, truncated, {}`."
            raise Violation("step() does not give five values", remedy)
        mask = self.interface.outside_mask(env, result[4])
        return Moment(result[0], copy.deepcopy(result[0]), mask, action, *result[1:4])

    def encode(self, moment: Moment) -> Arrays:
        return self.interface.encode([moment.observation], [moment.mask])

    def episode(self, env: gymnasium.Env, seed: int) -> Iterator[Moment]:
        """The same seed makes the same choices among legal actions."""
        moment = self.reset(env, seed)
        yield moment
        for time in range(self.max_steps):
            torch.default_generator.manual_seed(seed * self.max_steps + time)
            if not (seen := self.encode(moment)).get(ACTING, np.ones(1)).any():
                remedy = 'Mark at least one seat in "acting", or end the episode.'
                raise Violation(f"no seat is acting (seed {seed}, step {time})", remedy)
            [action] = self.interface.actions(self._random.act(np.zeros(1, int), seen))
            try:
                moment = self.step(env, action)
            except Violation:
                raise
            except Exception as error:
                if not self.interface.action.masks:
                    raise
                raise Violation(
                    f"the mask allows the action {action!r}, but step() raised {error!r} "
                    f"(seed {seed}, step {time + 1})",
                    "Compute the mask after every change to the game, by the rule that step() enforces.",
                ) from error
            yield moment
            if moment.ended:
                return

    def same(self, first: Moment, second: Moment) -> bool:
        outcomes = [(m.reward, bool(m.terminated), bool(m.truncated)) for m in (first, second)]
        return outcomes[0] == outcomes[1] and same_arrays(self.encode(first), self.encode(second))

    def repeats(self, env: gymnasium.Env, seed: int, moments: list[Moment]) -> bool:
        """Whether this seed and the actions of `moments` bring them all about again."""
        again = (self.step(env, moment.action) for moment in moments[1:])
        return self.same(self.reset(env, seed), moments[0]) and all(map(self.same, moments[1:], again))


def same_arrays(first: Arrays, second: Arrays) -> bool:
    return all(np.array_equal(array, second[key]) for key, array in first.items())
