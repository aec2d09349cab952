"""The forward model of any game in Python, which plays on copies of its environment."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils import EzPickle
from gymnasium.vector import VectorEnv

from gameagents.envs.batch import take
from gameagents.envs.batched import BatchedEnv
from gameagents.envs.checks import one_reward
from gameagents.envs.forward_model import ForwardModel, Positions, Successors, cannot_search, legal_moves
from gameagents.envs.interface import Arrays, Interface
from gameagents.envs.seats import ACTING, SeatedInterface, acting_rows
from gameagents.specs import ActionSpec

# These never change, and copying a space takes longer than most games' steps.
_SHARED = (type(None), int, float, str, gymnasium.Space, ActionSpec, EnvSpec)
# Left to itself, an EzPickle makes a new game in place of a copy.
_ENVIRONMENTS = (gymnasium.Env, VectorEnv, EzPickle)
SIMULTANEOUS = "several players move at once"


def positions_of(states: list[Any], observation: Arrays, turns: np.ndarray, seats: int) -> Positions:
    """From observations of the whole game. `turns` are the movers, for a game that does not name them."""
    if ACTING not in observation:
        return Positions(
            states, observation.get("to_move", turns).ravel().astype(np.int64) % seats, observation
        )
    rows, movers = observation[ACTING].nonzero()
    if len(rows) != len(states):
        raise cannot_search(SIMULTANEOUS)
    return Positions(states, movers, acting_rows(observation))


class CopyingModel(ForwardModel):
    """A state is what the game's `get_state()` gives, or else an environment. It keeps `env` for itself."""

    def __init__(self, env: Any, interface: Interface, players: int) -> None:
        self._seats = interface.seats if isinstance(interface, SeatedInterface) else None
        super().__init__(interface.seat, tuple(self._seats.teams if self._seats else range(players)))
        self._env, self._whole, self._saves_itself = env, interface, hasattr(env, "get_state")

    def state_of(self, env: Any) -> Any:
        return env.get_state() if self._saves_itself else env

    def play(self, states: list[Any], movers: np.ndarray, actions: Arrays) -> Successors:
        return self._step(states, movers, actions, self._restored if self._saves_itself else self._copy)

    def _play_in_place(self, states: list[Any], movers: np.ndarray, actions: Arrays) -> Successors:
        return self._step(states, movers, actions, self._restored if self._saves_itself else lambda env: env)

    def check(self) -> None:
        """One move, played twice from one state with the same luck, must give the same result."""
        observation, info = self._env.reset(seed=0)
        seen = self._whole.encode([observation], [self._whole.outside_mask(self._env, info)])
        start = positions_of([self.state_of(self._env)], seen, np.zeros(1), len(self.teams))
        move = take(legal_moves(self.interface.action, start.observation).actions, slice(1))
        results = []
        for _ in range(2):
            self.generator = np.random.default_rng(0)
            rewards, _, after = self.play(start.states, start.movers, move)
            results.append([rewards.tobytes(), *(array.tobytes() for array in after.observation.values())])
        if results[0] != results[1]:
            raise cannot_search(
                "two copies of it play the same move differently. Keep all its state in its attributes, "
                "and draw from self.np_random."
            )

    def _step(
        self, states: Sequence[Any], movers: np.ndarray, actions: Arrays, resume: Callable[[Any], Any]
    ) -> Successors:
        whole, count = self._whole, len(self.teams)
        if self._seats:
            actions = {name: choices[:, None].repeat(count, 1) for name, choices in actions.items()}
        rewards, continues, later, observations, masks = [], [], [], [], []
        for state, action in zip(states, whole.actions(actions), strict=True):
            env = resume(state)
            observation, reward, terminated, truncated, info = env.step(action)
            rewards.append(observation["rewards"] if self._seats else one_reward(reward))
            continues.append(not (terminated or truncated))
            if continues[-1]:
                later.append(self.state_of(env))
                observations.append(observation)
                masks.append(whole.outside_mask(env, info))
        earned, is_on = np.array(rewards, float), np.array(continues)
        if not self._seats:
            earned = np.where(movers[:, None] == np.arange(count), 1, -1) * earned[:, None]
        if not later:
            return Successors(earned, is_on, Positions([], movers[:0], {}))
        positions = positions_of(later, whole.encode(observations, masks), movers[is_on] + 1, count)
        return Successors(earned, is_on, positions)

    def _restored(self, state: Any) -> Any:
        env = self._env
        env.set_state(copy.deepcopy(state))
        env.unwrapped.np_random = self.generator
        if isinstance(vector := getattr(env, "vector", None), BatchedEnv):  # whose state holds its generator
            vector.seed_games(np.zeros(1, np.int64), self.generator.integers(2**63, size=1, dtype=np.uint64))
        return env

    def _copy(self, env: Any) -> Any:
        try:
            return self._copied(env, {})
        except (TypeError, copy.Error, RuntimeError) as error:
            raise cannot_search(
                f"its state cannot be copied ({error}). Give it get_state() and set_state()."
            ) from None

    def _copied(self, value: Any, memo: dict[int, Any]) -> Any:
        if isinstance(value, _SHARED):
            return value
        if id(value) in memo:
            return memo[id(value)]
        if isinstance(value, np.random.Generator):
            return self.generator
        if type(value) is dict:
            items = memo[id(value)] = {}
            items.update({key: self._copied(item, memo) for key, item in value.items()})
            return items
        if isinstance(value, _ENVIRONMENTS) or hasattr(type(value), "unwrapped"):  # as PettingZoo's have
            clone = memo[id(value)] = object.__new__(type(value))
            vars(clone).update({key: self._copied(item, memo) for key, item in vars(value).items()})
            return clone
        return copy.deepcopy(value, memo)
