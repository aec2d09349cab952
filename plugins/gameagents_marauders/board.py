"""What both engines of Marauders show and accept."""

import numpy as np

from gameagents_marauders.picture import BACKGROUND, draw_cells

EMPTY, MARAUDER, BUNKER, PLAYER, OWN_BOLT, ENEMY_BOLT = range(6)
CHARACTERS = (" ", "X", "B", "P", "abcd", "yz")
# pycolab's fifth action quits the game, so it is not offered.
ACTIONS = {"left": 0, "right": 1, "fire": 2, "wait": 3}
LEFT, RIGHT, FIRE, WAIT = ACTIONS.values()

COLOURS = (BACKGROUND, (222, 190, 255), (196, 110, 80), (90, 235, 140), (110, 225, 255), (255, 96, 110))
_SHAPES = {
    MARAUDER: ".#..#. ###### #.##.# ###### #.##.# ......",
    BUNKER: "#####. #####. ...... ##.### ##.### ......",
    PLAYER: "..##.. ..##.. .####. ###### ###### ##..##",
    OWN_BOLT: "..##.. ..##.. ..##.. ..##.. ..##.. ......",
    ENEMY_BOLT: "..#... ...#.. ..#... ...#.. ..#... ......",
}


def draw_board(board: np.ndarray) -> np.ndarray:
    return draw_cells(board, COLOURS, _SHAPES)
