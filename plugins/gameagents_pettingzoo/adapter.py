"""A PettingZoo environment, with either of its interfaces, as a game with seats."""

from abc import abstractmethod
from dataclasses import replace
from functools import cached_property
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv

from gameagents import InputError
from gameagents.envs import Seats
from gameagents_pettingzoo.padding import MASK, Padding
from gameagents_pettingzoo.teams import infer_teams

_SEEDS = 2**31
_TEAM_TRIAL_STEPS = 300
_BOARD_GAMES = ("chess_v", "connect_four_v", "go_v", "tictactoe_v")


def from_pettingzoo(env: AECEnv | ParallelEnv) -> gymnasium.Env:
    """What a `Game`'s `env` is to give, for an environment with either of PettingZoo's interfaces."""
    if not getattr(env, "possible_agents", None):
        raise InputError(f"{env} has no possible_agents, so its seats are not known")
    return _Parallel(env) if isinstance(env, ParallelEnv) else _InTurns(env)


class _Adapter(gymnasium.Env):
    def __init__(self, env: Any) -> None:
        self._env, self._agents = env, list(env.possible_agents)
        self._seat_of = {agent: seat for seat, agent in enumerate(self._agents)}
        # PettingZoo does not say which games hide something. Any other may say so by this attribute.
        is_board_game = str(env.metadata.get("name")).startswith(_BOARD_GAMES)
        self.perfect_information = getattr(env.unwrapped, "perfect_information", is_board_game)
        self.render_mode = getattr(env, "render_mode", None)
        self.metadata = {"render_modes": ["rgb_array"], "render_fps": env.metadata.get("render_fps", 10)}
        observations = [env.observation_space(agent) for agent in self._agents]
        has_masks = isinstance(observations[0], spaces.Dict) and MASK in observations[0].spaces
        has_masks = has_masks or any(MASK in info for _, info in self._begin(0).values())
        self._padding = Padding(observations, [env.action_space(agent) for agent in self._agents], has_masks)
        state = getattr(env, "state_space", None)
        self._seats = Seats(
            list(map(str, self._agents)),
            self._padding.observation_space,
            self._padding.action_space,
            # A state that is a picture of the whole screen is too large to store at each step.
            state_space=state if isinstance(state, spaces.Box) and len(state.shape) == 1 else None,
            simultaneous=isinstance(env, ParallelEnv),
        )
        self.observation_space, self.action_space = self._seats.spaces()

    @abstractmethod
    def _begin(self, seed: int) -> dict[Any, tuple[Any, dict]]:
        """The observation and info of each agent that is to act."""

    @abstractmethod
    def _play(self, actions: dict[Any, Any]) -> tuple[dict[Any, tuple[Any, dict]], dict[Any, float], bool]:
        """The same, the rewards, and whether the episode goes on. At its end, the truncated agents act."""

    @cached_property
    def seats(self) -> Seats:
        """Reading it for the first time plays the game, which must then be reset."""
        rewards, is_over, space = [], True, self._seats.action_space
        space.seed(0)
        for step in range(_TEAM_TRIAL_STEPS if len(self._agents) > 1 else 1):
            if is_over:
                observation, _ = self.reset(seed=step)
            masks = observation["seats"].get(MASK, [None] * len(self._agents))
            action = self._seats.action({seat: space.sample(mask) for seat, mask in enumerate(masks)})
            observation, _, terminated, truncated, _ = self.step(action)
            rewards.append(observation["rewards"])
            is_over = terminated or truncated
        return replace(
            self._seats, teams=infer_teams(self._seats.names, np.array(rewards), self._seats.simultaneous)
        )

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        own_seed = int(self.np_random.integers(_SEEDS)) if seed is None else seed % _SEEDS
        return self._observe(self._begin(own_seed), {}), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        chosen = {
            seat: self._padding.action(seat, self._seats.action_of(seat, action)) for seat in self._acting
        }
        acting, rewards, goes_on = self._play({self._agents[seat]: chosen[seat] for seat in chosen})
        observation = self._observe(acting, rewards)
        ending = not (goes_on or acting), not goes_on and bool(acting)
        return observation, float(observation["rewards"].mean()), *ending, {}

    def render(self) -> Any:
        return self._env.render()

    def close(self) -> None:
        self._env.close()

    def _observe(self, acting: dict[Any, tuple[Any, dict]], rewards: dict[Any, float]) -> dict[str, Any]:
        seen = {self._seat_of[agent]: given for agent, given in acting.items()}
        self._acting = list(seen)
        observations = {seat: self._padding.observation(seat, *given) for seat, given in seen.items()}
        state = self._seats.state_space and self._env.state()
        return self._seats.observation(observations, [rewards.get(agent, 0) for agent in self._agents], state)


class _Parallel(_Adapter):
    def _begin(self, seed: int) -> dict[Any, tuple[Any, dict]]:
        observations, infos = self._env.reset(seed=seed)
        return {agent: (observations[agent], infos.get(agent, {})) for agent in self._env.agents}

    def _play(self, actions: dict[Any, Any]) -> tuple[dict[Any, tuple[Any, dict]], dict[Any, float], bool]:
        observations, rewards, terminations, truncations, infos = self._env.step(actions)
        living = [agent for agent in terminations if agent in self._seat_of and not terminations[agent]]
        playing = [
            agent for agent in self._env.agents if not (terminations.get(agent) or truncations.get(agent))
        ]
        return (
            {agent: (observations[agent], infos.get(agent, {})) for agent in playing or living},
            rewards,
            bool(playing),
        )


class _InTurns(_Adapter):
    def _begin(self, seed: int) -> dict[Any, tuple[Any, dict]]:
        self._env.reset(seed=seed)
        return self._seen([self._env.agent_selection])

    def _play(self, actions: dict[Any, Any]) -> tuple[dict[Any, tuple[Any, dict]], dict[Any, float], bool]:
        env = self._env
        env.step(*actions.values())
        rewards = dict(env.rewards)
        while not all(env.terminations[agent] or env.truncations[agent] for agent in env.agents):
            if not (env.terminations[env.agent_selection] or env.truncations[env.agent_selection]):
                return self._seen([env.agent_selection]), rewards, True
            env.step(None)  # which takes an agent out of the game
        return self._seen([agent for agent in env.agents if not env.terminations[agent]]), rewards, False

    def _seen(self, agents: list[Any]) -> dict[Any, tuple[Any, dict]]:
        return {agent: (self._env.observe(agent), self._env.infos.get(agent, {})) for agent in agents}
