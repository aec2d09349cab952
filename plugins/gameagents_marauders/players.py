"""The scripted baseline, and the controls for a person."""

from typing import Any

import numpy as np

from gameagents import Keyboard
from gameagents_marauders.board import BUNKER, COLOURS, ENEMY_BOLT, FIRE, LEFT, MARAUDER, PLAYER, RIGHT, WAIT

_GLYPHS = ("  ", "><", "##", "/\\", " |", " !")
_DANGER_ROWS = 3


class Gunner:
    """Steps aside from bolts, walks to the nearest marauder that no bunker shields, and fires."""

    def __init__(self, **settings: Any) -> None:
        self._column = 0

    def act(self, board: np.ndarray) -> int:
        if (board[-1] == PLAYER).any():  # else a bolt covers it
            self._column = int((board[-1] == PLAYER).argmax())
        here = self._column
        # Padded, so that the walls count as danger and column c is at c + 1.
        danger = np.pad((board[-_DANGER_ROWS:] == ENEMY_BOLT).any(0), 1, constant_values=True)
        if danger[here + 1]:
            return RIGHT if danger[here] else LEFT
        targets = np.flatnonzero((board == MARAUDER).any(0) & ~(board == BUNKER).any(0))
        if not len(targets):
            return WAIT
        offset = targets[np.abs(targets - here).argmin()] - here
        if abs(offset) <= 1 and not (board[:, here] == BUNKER).any():
            return FIRE
        return WAIT if danger[here + 1 + np.sign(offset)] else RIGHT if offset > 0 else LEFT


def keyboard(**settings: Any) -> Keyboard:
    keys = {"left": LEFT, "a": LEFT, "right": RIGHT, "d": RIGHT, "space": FIRE, "up": FIRE, "w": FIRE}
    return Keyboard(
        keys, _show, instructions="Left and right move; space fires.", idle_action=WAIT, seconds_per_step=0.15
    )


def _show(board: np.ndarray) -> str:
    glyphs = [
        "\x1b[38;2;{};{};{}m".format(*colour) + glyph for colour, glyph in zip(COLOURS, _GLYPHS, strict=True)
    ]
    return "\n".join("".join(glyphs[code] for code in row) + "\x1b[0m" for row in board.tolist())
