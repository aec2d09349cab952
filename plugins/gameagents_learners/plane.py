"""A point in a plane, on which skills, exploration and cost limits are quick to try."""

from typing import Any, Literal

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode
from PIL import Image, ImageDraw

from gameagents.envs import BatchedEnv

STEPS, REACH = 100, 50.0
GOAL, GOAL_RADIUS = (-30.0, 0.0), 8.0
WALL, WALL_REACH = (-14.0, 0.0), (1.0, 10.0)  # so that no straight path leads to the goal
RISK = 0.2  # the chance of a cost at a speed of 1. It grows with the square of the speed.
_RESPONSE = 0.4  # the share of the way from its velocity to the action that the point goes in a step
_PIXELS = 4  # a unit


def _corners(centre: Any, reach: Any) -> list[float]:
    middle = REACH + np.multiply(centre, (1, -1))
    return list(_PIXELS * np.concatenate([middle - reach, middle + reach]))


class Plane(BatchedEnv):
    """An action is the velocity that the point is to take. It starts at rest, in the middle."""

    def __init__(
        self,
        num_envs: int,
        *,
        task: Literal["none", "goal", "race"] = "goal",
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        render_mode: str | None = None,
    ) -> None:
        seen = spaces.Dict(position=spaces.Box(-REACH, REACH, (2,)), velocity=spaces.Box(-1, 1, (2,)))
        super().__init__(
            num_envs, seen, spaces.Box(-1, 1, (2,)), autoreset_mode=autoreset_mode, render_mode=render_mode
        )
        self._task = task
        self._position, self._velocity = np.zeros((2, num_envs, 2), np.float32)
        self._steps, self._cost = np.zeros(num_envs, np.int64), np.zeros(num_envs)
        self._luck, self._seeds = np.zeros((num_envs, STEPS)), np.zeros(num_envs, np.uint64)

    def seed_games(self, games: np.ndarray, seeds: np.ndarray) -> None:
        self._seeds[games] = seeds

    def reset_games(self, games: np.ndarray) -> None:
        self._position[games] = self._velocity[games] = self._steps[games] = 0
        for game in games:
            generator = np.random.default_rng(self._seeds[game])
            self._luck[game], self._seeds[game] = generator.random(STEPS), generator.integers(2**63)

    def step_games(self, games: np.ndarray, actions: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        self._velocity[games] += _RESPONSE * (np.clip(actions, -1, 1) - self._velocity[games])
        velocity = self._velocity[games]
        moved = (self._position[games] + velocity).clip(-REACH, REACH)
        is_blocked = (np.abs(moved - WALL) < WALL_REACH).all(1) & (self._task == "goal")
        self._position[games[~is_blocked]] = moved[~is_blocked]
        self._cost[games] = self._luck[games, self._steps[games]] < RISK * np.square(velocity).sum(1)
        self._steps[games] += 1
        arrived = (np.hypot(*(self._position[games] - GOAL).T) < GOAL_RADIUS) & (self._task == "goal")
        rewards = velocity[:, 0] if self._task == "race" else arrived
        return rewards.astype(float), arrived, ~arrived & (self._steps[games] == STEPS)

    def step_info(self, games: np.ndarray) -> dict[str, np.ndarray]:
        return {"cost": self._cost[games]} if self._task == "race" else {}

    def observe(self, games: np.ndarray) -> dict[str, np.ndarray]:
        return {"position": self._position[games], "velocity": self._velocity[games]}

    def draw(self, game: int) -> np.ndarray:
        picture = Image.new("RGB", (int(2 * REACH * _PIXELS),) * 2, "white")
        pen = ImageDraw.Draw(picture)
        if self._task == "goal":
            pen.ellipse(_corners(GOAL, GOAL_RADIUS), "palegreen")
            pen.rectangle(_corners(WALL, WALL_REACH), "grey")
        pen.ellipse(_corners(self._position[game], 1), "black")
        return np.array(picture)

    def get_state(self) -> dict[str, np.ndarray]:
        return {name: own.copy() for name, own in vars(self).items() if isinstance(own, np.ndarray)}

    def set_state(self, state: dict[str, np.ndarray]) -> None:
        vars(self).update({name: state[name].copy() for name in self.get_state()})
