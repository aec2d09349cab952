"""The compiled backend of Marauders, as a batched environment."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from gameagents import InputError
from gameagents.envs import BatchedEnv
from gameagents_marauders import rules
from gameagents_marauders.board import BUNKER, ENEMY_BOLT, MARAUDER, OWN_BOLT, PLAYER, draw_board
from gameagents_marauders.envs import Engine, Marauders, example


class CompiledMarauders(BatchedEnv):
    def __init__(
        self,
        num_envs: int = 1,
        *,
        engine: Engine = "compiled",
        art: Sequence[str] = example.GAME_ART,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        render_mode: str | None = None,
    ) -> None:
        if engine != "compiled":
            raise InputError("a batch of pycolab games is made with make_vec(..., vectorization_mode='sync')")
        original = Marauders(art)
        spaces = original.observation_space, original.action_space
        super().__init__(num_envs, *spaces, autoreset_mode=autoreset_mode, render_mode=render_mode)
        self.observation_spec, self.action_spec = original.observation_spec, original.action_spec
        self._start = _starting_state(art)
        self._states = np.tile(self._start, (num_envs, 1))
        self._generators = np.zeros((num_envs, 6), np.uint64)

    def seed_games(self, games: np.ndarray, seeds: np.ndarray) -> None:
        for game, seed in zip(games, seeds.tolist(), strict=True):
            self._generators[game] = np.array(rules.generator_words(seed), np.uint64)

    def reset_games(self, games: np.ndarray) -> None:
        rules.reset(self._states, self._generators, games, self._start)

    def step_games(self, games: np.ndarray, actions: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        actions = np.ascontiguousarray(actions, np.int64).reshape(len(games))
        return *rules.step(self._states, self._generators, games, actions), np.zeros(len(games), bool)

    def observe(self, games: np.ndarray) -> np.ndarray:
        return rules.draw(self._states, games, (MARAUDER, BUNKER, PLAYER, OWN_BOLT, ENEMY_BOLT))

    def draw(self, game: int) -> np.ndarray:
        return draw_board(self.observe(np.array([game]))[0])

    def get_state(self) -> dict[str, Any]:
        return {"states": self._states.copy(), "generators": self._generators.copy()}

    def set_state(self, state: dict[str, Any]) -> None:
        states = np.reshape(state["states"], self._states.shape)
        # Compiled code does not check its indices.
        bolts, columns = states[:, rules.BOLTS : rules.PLAYER_COLUMN], states[:, rules.PLAYER_COLUMN]
        if (
            not np.isin(bolts, range(rules.GONE, rules.ROWS * rules.COLUMNS)).all()
            or not np.isin(columns, range(rules.COLUMNS)).all()
        ):
            raise InputError("the saved games have pieces off the board")
        self._states[:], self._generators[:] = states, state["generators"]


def _starting_state(art: Sequence[str]) -> np.ndarray:
    cells = np.array([list(row) for row in art])
    state = np.full(rules.STATE_SIZE, rules.GONE, np.int64)
    for first, character in ((rules.MARAUDERS, "X"), (rules.BUNKERS, "B")):
        state[first : first + rules.ROWS] = (cells == character) @ (1 << np.arange(rules.COLUMNS))
    state[rules.PLAYER_COLUMN], state[rules.COUNT] = art[-1].index("P"), (cells == "X").sum()
    state[rules.FRAME], state[rules.DIRECTION] = -1, -1
    return state
