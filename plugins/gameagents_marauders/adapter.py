"""Any pycolab game as a Gymnasium environment."""

import random
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from numpy.random import mtrand

from gameagents import InputError
from gameagents.specs import ActionSpec, Categorical, Feature, Layers
from gameagents_marauders.compat import repair_pycolab
from gameagents_marauders.picture import Colour, default_colour, draw_cells

_UNKNOWN = 255
_GLOBAL_GENERATORS = threading.RLock()


class PycolabEnv(gymnasium.Env):
    """The observation is the board, with each character replaced by its place in `characters`.

    `make_game` gives a new pycolab `Engine` or `Story`. `actions` maps each action's label to what the
    game's `play` takes. `characters` are by default all that the first game declares; one of its items
    may hold several characters that are to look alike.
    """

    metadata: dict[str, Any] = {"render_modes": ["rgb_array", "ansi"], "render_fps": 10}  # noqa: RUF012

    def __init__(
        self,
        make_game: Callable[[], Any],
        actions: Mapping[str, Any],
        *,
        characters: Sequence[str] | None = None,
        colours: Mapping[str, Colour] | None = None,
        render_mode: str | None = None,
    ) -> None:
        if render_mode not in (None, *self.metadata["render_modes"]):
            raise InputError(f"render_mode must be in {self.metadata['render_modes']}, not {render_mode!r}")
        repair_pycolab()
        self.render_mode = render_mode
        self._make_game = make_game
        self._actions = list(actions.values())
        self._python_state = random.Random(0).getstate()
        with self._own_generators(np.random.default_rng(0)):
            game = make_game()
            shape = game.its_showtime()[0].board.shape
        self._characters = list(characters or sorted({*game.backdrop.palette, *game.things}))
        self._codes = np.full(256, _UNKNOWN, np.uint8)
        for code, alike in enumerate(self._characters):
            self._codes[list(alike.encode("ascii"))] = code
        self._colours = [
            (colours or {}).get(alike[0], default_colour(alike[0])) for alike in self._characters
        ]
        self.observation_space = spaces.Box(0, len(self._characters) - 1, shape, np.uint8)
        self.action_space = spaces.Discrete(len(actions))
        self.observation_spec = {
            "observation": Layers((Feature("character", len(self._characters), categorical=True),), *shape)
        }
        self.action_spec = ActionSpec({"action": Categorical(len(actions), labels=tuple(actions))})

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self._python_state = random.Random(int(self.np_random.bit_generator.random_raw())).getstate()
        with self._own_generators(self.np_random):
            self._game = self._make_game()
            observation, reward, _ = self._game.its_showtime()
        # Gymnasium has no reward at a reset, so the first step pays it.
        self._owed = float(reward or 0)
        return self._encode(observation), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        if not 0 <= action < len(self._actions):
            raise ValueError(f"the action must be from 0 to {len(self._actions) - 1}, not {action}")
        total, self._owed, discount = self._owed, 0.0, 0.0
        if not self._game.game_over:
            with self._own_generators(self.np_random):
                observation, reward, discount = self._game.play(self._actions[int(action)])
            total += float(reward or 0)
            self._encode(observation)
        # By pycolab's convention, an ending that leaves a discount is a time limit.
        over = bool(self._game.game_over)
        return self._board.copy(), total, over and not discount, over and bool(discount), {}

    def render(self) -> Any:
        if self.render_mode == "ansi":
            return "\n".join("".join(self._characters[code][0] for code in row) for row in self._board)
        return draw_cells(self._board, self._colours) if self.render_mode else None

    def _encode(self, observation: Any) -> np.ndarray:
        self._board = self._codes.take(observation.board)
        if self._board.max() == _UNKNOWN:
            stranger = chr(observation.board[self._board == _UNKNOWN][0])
            raise InputError(f"the board shows {stranger!r}. Give PycolabEnv all the game's `characters`.")
        return self._board.copy()

    @contextmanager
    def _own_generators(self, generator: np.random.Generator) -> Iterator[None]:
        """pycolab games draw on the global generators, so for one call those are this environment's."""
        with _GLOBAL_GENERATORS:
            numpy_generator, numpy_state = mtrand.get_bit_generator(), np.random.get_state(legacy=False)
            python_state = random.getstate()
            mtrand.set_bit_generator(generator.bit_generator)
            random.setstate(self._python_state)
            try:
                yield
            finally:
                self._python_state = random.getstate()
                random.setstate(python_state)
                mtrand.set_bit_generator(numpy_generator)
                if numpy_state["has_gauss"]:  # a spare normal draw, which changing generators discards
                    np.random.set_state(numpy_state)
