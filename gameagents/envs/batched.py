"""A base for natively batched games, and the view of one such game as a plain environment."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array, iterate

from gameagents.errors import InputError

OPTIONAL_ATTRIBUTES = ("observation_spec", "action_spec", "seats", "get_state", "set_state")


def take_rows(batch: Any, rows: Any) -> Any:
    """Index an array, or each array of a dict, along the batch."""
    if isinstance(batch, dict):
        return {key: take_rows(value, rows) for key, value in batch.items()}
    return np.asarray(batch)[rows]


def put_rows(batch: Any, rows: Any, values: Any) -> None:
    if isinstance(batch, dict):
        for key in batch:
            put_rows(batch[key], rows, values[key])
    else:
        batch[rows] = values


class BatchedEnv(VectorEnv, ABC):
    """Many games in one object, any subset of which can be reset, stepped and observed.

    A subclass writes the four abstract methods and gets a Gymnasium `VectorEnv` in every autoreset
    mode. In each, `games` holds distinct indices as int64, and arguments and results have one row for
    each of them. Observations and actions are arrays, or dicts of arrays.

    For exact resuming, add `get_state()`, which gives a dict of copied arrays and JSON values, and
    `set_state(state)`. For pictures, override `draw`.
    """

    metadata: dict[str, Any] = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012

    def __init__(
        self,
        num_envs: int,
        observation_space: gymnasium.Space,
        action_space: gymnasium.Space,
        *,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        render_mode: str | None = None,
    ) -> None:
        if render_mode not in (None, *self.metadata["render_modes"]):
            raise InputError(f"render_mode must be in {self.metadata['render_modes']}, not {render_mode!r}")
        self.num_envs = num_envs
        self.single_observation_space = observation_space
        self.single_action_space = action_space
        self.observation_space = batch_space(observation_space, num_envs)
        self.action_space = batch_space(action_space, num_envs)
        self.metadata = {**self.metadata, "autoreset_mode": AutoresetMode(autoreset_mode)}
        self.render_mode = render_mode
        self._all_games = np.arange(num_envs, dtype=np.int64)
        self._seeded = np.zeros(num_envs, bool)
        self._ended = np.zeros(num_envs, bool)

    @abstractmethod
    def seed_games(self, games: np.ndarray, seeds: np.ndarray) -> None:
        """Restart each game's own generator from its uint64 seed."""

    @abstractmethod
    def reset_games(self, games: np.ndarray) -> None:
        """Begin new episodes, drawing on each game's own generator."""

    @abstractmethod
    def step_games(self, games: np.ndarray, actions: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Play one step, without resetting, and give rewards, terminations and truncations."""

    @abstractmethod
    def observe(self, games: np.ndarray) -> Any:
        """Give the observations, in newly allocated arrays."""

    def step_info(self, games: np.ndarray) -> dict[str, np.ndarray]:
        """Give the `info` of the step that these games have just played, as one array for each key.

        The keys must be the same at every step.
        """
        return {}

    def draw(self, game: int) -> np.ndarray:
        """Give a picture of one game, as bytes [row, column, RGB]."""
        raise NotImplementedError(f"{type(self).__name__} does not draw its games")

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        games = self._all_games[(options or {}).get("reset_mask", slice(None))]
        if seed is None:
            seed = [None] * self.num_envs
        elif isinstance(seed, int | np.integer):
            seed = range(seed, seed + self.num_envs)
        fresh = [game for game in games if seed[game] is not None or not self._seeded[game]]
        seeds = [self.np_random.integers(2**63) if seed[game] is None else seed[game] for game in fresh]
        self.seed_games(np.array(fresh, np.int64), np.array(seeds, np.uint64))
        self._seeded[games] = True
        self._ended[games] = False
        self.reset_games(games)
        return self.observe(self._all_games), {}

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        if not self._seeded.all():
            raise gymnasium.error.ResetNeeded("call reset() before step()")
        mode = self.metadata["autoreset_mode"]
        reward = np.zeros(self.num_envs)
        terminated, truncated = np.zeros((2, self.num_envs), bool)
        playing = np.flatnonzero(~self._ended)
        outcome = self.step_games(playing, take_rows(actions, playing))
        reward[playing], terminated[playing], truncated[playing] = outcome
        info: dict[str, Any] = {}
        for key, values in self.step_info(playing).items():
            info[key], info[f"_{key}"] = np.zeros(self.num_envs, values.dtype), ~self._ended
            info[key][playing] = values
        if self._ended.any():
            self.reset_games(np.flatnonzero(self._ended))
        observation = self.observe(self._all_games)
        ended = terminated | truncated
        if mode is AutoresetMode.NEXT_STEP:
            self._ended = ended
        elif mode is AutoresetMode.SAME_STEP and ended.any():
            games = np.flatnonzero(ended)
            finals = iterate(self.observation_space, take_rows(observation, games))
            keys = [key for key in info if not key.startswith("_")]
            for game, final in zip(games.tolist(), finals, strict=True):
                final_info = {key: info[key][game] for key in keys}
                info = self._add_info(info, {"final_obs": final, "final_info": final_info}, game)
            self.reset_games(games)
            put_rows(observation, games, self.observe(games))
        return observation, reward, terminated, truncated, info

    def render(self) -> Any:
        return tuple(self.draw(game) for game in range(self.num_envs)) if self.render_mode else None


class SingleEnv(gymnasium.Env):
    """A vector environment of one game, seen as a plain `gymnasium.Env`."""

    def __init__(self, vector: VectorEnv) -> None:
        self.vector = vector
        self.observation_space = vector.single_observation_space
        self.action_space = vector.single_action_space
        self.metadata = {key: value for key, value in vector.metadata.items() if key != "autoreset_mode"}
        self.render_mode = vector.render_mode
        for name in OPTIONAL_ATTRIBUTES:
            if hasattr(vector, name):
                setattr(self, name, getattr(vector, name))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        observations, info = self.vector.reset(seed=seed)
        return self._only(observations), _only_info(info)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        room: Any = create_empty_array(self.action_space, 1)
        actions = concatenate(self.action_space, [action], room)
        observations, reward, terminated, truncated, info = self.vector.step(actions)
        observation = info["final_obs"][0] if "final_obs" in info else self._only(observations)
        info = _only_info(info.get("final_info", info))
        return observation, float(reward[0]), bool(terminated[0]), bool(truncated[0]), info

    def render(self) -> Any:
        frames = self.vector.render() if self.render_mode else None
        return None if frames is None else frames[0]

    def close(self) -> None:
        self.vector.close()

    def _only(self, observations: Any) -> Any:
        return next(iter(iterate(self.vector.observation_space, observations)))


def _only_info(info: dict[str, Any]) -> dict[str, Any]:
    keys = [key for key in info if not key.startswith("_")]
    return {key: _only_info(info[key]) if isinstance(info[key], dict) else info[key][0] for key in keys}
