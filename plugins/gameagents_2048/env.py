"""The environment."""

from typing import Annotated, Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode

from gameagents import InputError, Range
from gameagents.envs import BatchedEnv
from gameagents.specs import ActionSpec, Categorical, Feature, Layers
from gameagents_2048 import rules
from gameagents_2048.picture import draw_board

MOVES = ("left", "up", "right", "down")
_SIZES = Range(2, 8)


class Game2048(BatchedEnv):
    def __init__(
        self,
        num_envs: int = 1,
        *,
        size: Annotated[int, _SIZES] = 4,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        render_mode: str | None = None,
    ) -> None:
        if size not in _SIZES:
            raise InputError(f"game2048.size must be {_SIZES}, not {size!r}")
        # A full board can hold every tile from 4 upwards once.
        highest = size * size + 1
        observation_space = spaces.Dict(
            board=spaces.Box(0, highest, (size, size), np.uint8), action_mask=spaces.MultiBinary(len(MOVES))
        )
        super().__init__(
            num_envs,
            observation_space,
            spaces.Discrete(len(MOVES)),
            autoreset_mode=autoreset_mode,
            render_mode=render_mode,
        )
        self.observation_spec = {
            "board": Layers((Feature("exponent", highest + 1, categorical=True),), size, size)
        }
        self.action_spec = ActionSpec({"action": Categorical(len(MOVES), mask="action_mask", labels=MOVES)})
        self._size = size
        self._lines = rules.lines_of(size)
        self._boards = np.zeros((num_envs, size * size), np.uint8)
        self._masks = np.zeros((num_envs, len(MOVES)), np.int8)
        self._generators = np.zeros(num_envs, np.uint64)

    def seed_games(self, games: np.ndarray, seeds: np.ndarray) -> None:
        self._generators[games] = seeds

    def reset_games(self, games: np.ndarray) -> None:
        rules.reset(self._boards, self._masks, self._generators, games, self._size)

    def step_games(self, games: np.ndarray, actions: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        actions = np.ascontiguousarray(actions, np.int64).reshape(len(games))
        rewards, over = rules.step(self._boards, self._masks, self._generators, games, actions, self._lines)
        return rewards, over, np.zeros(len(games), bool)

    def observe(self, games: np.ndarray) -> dict[str, np.ndarray]:
        boards = self._boards.take(games, 0).reshape(-1, self._size, self._size)
        return {"board": boards, "action_mask": self._masks.take(games, 0)}

    def draw(self, game: int) -> np.ndarray:
        return draw_board(self._boards[game].reshape(self._size, self._size))

    def get_state(self) -> dict[str, Any]:
        return {"boards": self._boards.copy(), "generators": self._generators.copy()}

    def set_state(self, state: dict[str, Any]) -> None:
        boards = np.reshape(state["boards"], self._boards.shape)
        if not 0 <= boards.min() <= boards.max() <= self._size**2 + 1:
            raise InputError("the saved boards hold tiles that this game cannot have")
        self._boards[:], self._generators[:] = boards, state["generators"]
        rules.refresh_masks(self._boards, self._masks, self._size)
