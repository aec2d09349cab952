"""The checks on what a game gives. All that plays a game goes through them."""

import math
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from gymnasium import spaces

from gameagents.envs.batch import Batch, Outcome, Seeds, State
from gameagents.envs.interface import Arrays, Interface
from gameagents.envs.seats import REWARDS
from gameagents.envs.wrappers import BatchWrapper
from gameagents.errors import BadOutput, RunError, game_fault

_Result = TypeVar("_Result")


def one_reward(reward: Any) -> float:
    """Any kind of number, or an array that holds one."""
    try:
        number = float(reward) if isinstance(reward, int | float) else float(np.asarray(reward).item())
    except (TypeError, ValueError):
        raise BadOutput(f"the reward must be one number, but is {reward!r}") from None
    if not math.isfinite(number):
        raise BadOutput(f"the reward must be finite, but is {number}")
    return number


def batch_rewards(rewards: Any, count: int) -> np.ndarray:
    array = np.array(rewards, float)
    if array.size != count:
        raise BadOutput(f"the rewards of {count} games have the shape {array.shape}")
    return array.reshape(count)


def check_rewards(rewards: np.ndarray) -> None:
    if not np.isfinite(rewards).all():
        raise BadOutput(f"the reward must be finite, but is {rewards[~np.isfinite(rewards)][0]}")


def as_picture(frame: Any) -> np.ndarray:
    """uint8 [row, column, RGB], from grey, RGB or RGBA. Floats that are all at most 1 run from 0 to 1."""
    pixels = np.atleast_3d(frame)
    if pixels.dtype.kind not in "biuf" or np.ndim(frame) not in (2, 3) or pixels.shape[2] not in (1, 3, 4):
        raise BadOutput(f"render() must give [row, column, RGB], but gives {pixels.dtype} {np.shape(frame)}")
    if pixels.dtype.kind in "bf":
        pixels = np.rint(np.nan_to_num(pixels) * (255 if pixels.max() <= 1 else 1))
    return np.broadcast_to(pixels[..., :3], (*pixels.shape[:2], 3)).clip(0, 255).astype(np.uint8, order="C")


class ObservationCheck:
    """Refuses numbers that are not finite, and categories that the space lacks. A Box's bounds are free."""

    def __init__(self, interface: Interface) -> None:
        self._floats = [key for key, (_, dtype) in interface.layout.items() if dtype.kind == "f"]
        entries = [leaf for leaf in interface.observation_leaves if leaf.name in interface.observation]
        kinds = spaces.Discrete | spaces.MultiDiscrete
        self._categories: dict[str, Any] = {e.name: e.space for e in entries if isinstance(e.space, kinds)}

    def __call__(self, observation: Arrays, terminated: np.ndarray | None = None) -> None:
        """Nothing acts on the observation of a game that has `terminated`, so that may hold anything."""
        for key in self._floats:
            values = observation[key]
            if (wrong := _first_wrong(values, np.isfinite(values), terminated)) is not None:
                raise BadOutput(f"observation {key!r} must be finite, but holds {wrong}")
        for key, space in self._categories.items():
            counts = space.n if isinstance(space, spaces.Discrete) else space.nvec
            values = observation[key].reshape(len(observation[key]), -1, *space.shape)
            is_known = (values >= 0) & (values < counts)
            if (wrong := _first_wrong(values + space.start, is_known, terminated)) is not None:
                raise BadOutput(f"observation {key!r} is declared as {space}, but holds {wrong}")


def _first_wrong(values: np.ndarray, is_right: np.ndarray, excused_rows: np.ndarray | None) -> Any:
    if is_right.all():
        return None
    if excused_rows is not None:
        is_right[excused_rows] = True
    return next(iter(values[~is_right]), None)


class Checked(BatchWrapper):
    """Checks observations and rewards, and blames the game for its faults, an exit among them."""

    def __init__(self, inner: Batch, game: str) -> None:
        super().__init__(inner)
        self._subject, self._check = f"game {game!r}", ObservationCheck(inner.interface)

    def reset(self, games: np.ndarray, seeds: Seeds = None) -> Arrays:
        observation = self._blamed(self.inner.reset, games, seeds)
        self._blamed(self._check, observation)
        return observation

    def step(self, games: np.ndarray, actions: Arrays) -> Outcome:
        return self._blamed(self._step, games, actions)

    def get_state(self) -> State | None:
        return self._blamed(self.inner.get_state)

    def draw(self, game: int) -> np.ndarray | None:
        frame = self._blamed(self.inner.draw, game)
        return None if frame is None else self._blamed(as_picture, frame)

    def _step(self, games: np.ndarray, actions: Arrays) -> Outcome:
        outcome = self.inner.step(games, actions)
        check_rewards(outcome.observation.get(REWARDS, outcome.reward))
        self._check(outcome.observation, outcome.terminated)
        return outcome

    def _blamed(self, call: Callable[..., _Result], *arguments: Any) -> _Result:
        try:
            return call(*arguments)
        except BadOutput as error:
            raise RunError(f"{self._subject}: {error}") from None
        except (Exception, SystemExit) as error:  # noqa: BLE001 - raised again, with its place
            raise game_fault(self._subject, error) from None
