"""Offers a game for several players through PettingZoo's interfaces.

Every seat stays an agent until the episode ends, as a seat that is out of the game may still be rewarded.
"""

import copy
from collections.abc import Iterable
from typing import Any

import numpy as np
from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.utils.conversions import parallel_to_aec

from gameagents import InputError
from gameagents.envs import LoadedGame, Seats, attribute


def parallel_env(
    game: str, settings: Any = None, plugins: Iterable[Any] = (), render_mode: str | None = None
) -> ParallelEnv:
    """A game with simultaneous moves. `info["acting"]` is false for an agent whose action does not count."""
    source = _Source(LoadedGame(game, settings=settings, plugins=plugins), render_mode)
    if not source.seats.simultaneous:
        source.env.close()
        raise InputError(f"{game} is played in turns, so use aec_env")
    return _Parallel(source)


def aec_env(
    game: str, settings: Any = None, plugins: Iterable[Any] = (), render_mode: str | None = None
) -> AECEnv:
    """Any game with seats, or with `players=2`."""
    source = _Source(LoadedGame(game, settings=settings, plugins=plugins), render_mode)
    return parallel_to_aec(_Parallel(source)) if source.seats.simultaneous else _InTurns(source)


class _Source:
    """The game, which is given seats if it only has `players=2`."""

    def __init__(self, loaded: LoadedGame, render_mode: str | None) -> None:
        self.name, self.env = loaded.game.name, loaded.make(render_mode)
        declared = attribute(self.env, "seats")
        if declared is None and loaded.game.players != 2:
            self.env.close()
            raise InputError(f"{self.name} is a game for one, which Gymnasium's interface serves")
        self._alternates = declared is None
        self.seats: Seats = declared or Seats(
            ["player_0", "player_1"], self.env.observation_space, self.env.action_space
        )

    def reset(self, seed: int | None) -> None:
        self._moves = 0
        self._show(*self.env.reset(seed=seed), np.zeros(2))

    def step(self, actions: dict[int, Any]) -> tuple[bool, bool]:
        action = next(iter(actions.values())) if self._alternates else self.seats.action(actions)
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._moves += 1
        self._show(observation, info, float(reward) * (2.0 * self.latest["acting"] - 1))
        return bool(terminated), bool(truncated)

    def _show(self, observation: Any, info: dict[str, Any], rewards: np.ndarray) -> None:
        self.latest, self.info = observation, info
        if self._alternates:
            has_side = isinstance(observation, dict) and "to_move" in observation
            side = int(observation["to_move"]) if has_side else self._moves % 2
            self.latest = self.seats.observation({side: observation}, rewards)


class _Shared:
    def __init__(self, source: _Source) -> None:
        self._source, seats = source, source.seats
        self.possible_agents = list(seats.names)
        self.metadata = {
            "name": source.name,
            "render_modes": ["rgb_array"],
            "is_parallelizable": seats.simultaneous,
        }
        self.render_mode = source.env.render_mode
        self.observation_spaces = {name: copy.deepcopy(seats.observation_space) for name in seats.names}
        self.action_spaces = {name: copy.deepcopy(seats.action_space) for name in seats.names}
        if seats.state_space is not None:
            self.state_space = seats.state_space

    def observation_space(self, agent: str) -> Any:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Any:
        return self.action_spaces[agent]

    def observe(self, agent: str) -> Any:
        return self._source.seats.observation_of(self.possible_agents.index(agent), self._source.latest)

    def state(self) -> np.ndarray:
        if "state" not in self._source.latest:
            raise NotImplementedError(f"{self._source.name} has no global state")
        return self._source.latest["state"]

    def render(self) -> Any:
        return self._source.env.render()

    def close(self) -> None:
        self._source.env.close()

    def _each(self, key: str) -> dict[str, Any]:
        return dict(zip(self.possible_agents, self._source.latest[key].tolist(), strict=True))

    def _infos(self) -> dict[str, dict[str, Any]]:
        return {
            name: {**self._source.info, "acting": bool(acts)} for name, acts in self._each("acting").items()
        }


class _Parallel(_Shared, ParallelEnv):
    def reset(self, seed: int | None = None, options: dict | None = None) -> tuple[dict, dict]:
        self._source.reset(seed)
        self.agents = list(self.possible_agents)
        return {name: self.observe(name) for name in self.agents}, self._infos()

    def step(self, actions: dict[str, Any]) -> tuple[dict, dict, dict, dict, dict]:
        names = self.possible_agents
        ending = self._source.step({names.index(name): action for name, action in actions.items()})
        self.agents = [] if any(ending) else self.agents
        terminations, truncations = (dict.fromkeys(names, flag) for flag in ending)
        observations = {name: self.observe(name) for name in names}
        return observations, self._each("rewards"), terminations, truncations, self._infos()


class _InTurns(_Shared, AECEnv):
    def reset(self, seed: int | None = None, options: dict | None = None) -> None:
        self._source.reset(seed)
        self.agents = list(self.possible_agents)
        self._cumulative_rewards = dict.fromkeys(self.agents, 0.0)
        self._take_in(False, False)

    def step(self, action: Any) -> None:
        agent = self.agent_selection
        if self.terminations[agent] or self.truncations[agent]:
            self._was_dead_step(action)
            return
        self._cumulative_rewards[agent] = 0.0
        self._take_in(*self._source.step({self.possible_agents.index(agent): action}))

    def _take_in(self, terminated: bool, truncated: bool) -> None:
        self.rewards, self.infos = self._each("rewards"), self._infos()
        self.terminations, self.truncations = (
            dict.fromkeys(self.agents, flag) for flag in (terminated, truncated)
        )
        self.agent_selection = self.agents[int(self._source.latest["acting"].argmax())]
        self._accumulate_rewards()
