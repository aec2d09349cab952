"""Marauders on the pycolab engine."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Literal

from gameagents import Launch
from gameagents_marauders.adapter import PycolabEnv
from gameagents_marauders.board import ACTIONS, CHARACTERS, draw_board
from gameagents_marauders.compat import import_game

example = import_game("pycolab.examples.extraterrestrial_marauders")
Engine = Literal["pycolab", "compiled"]


class _EnemyBolt(example.DownwardLaserBoltSprite):  # type: ignore[name-defined]
    """pycolab's own crashes when a bolt covers the last marauder, as none is then seen to fire."""

    def _fire(self, layers: Any, the_plot: Any) -> None:
        if layers["X"].any():
            super()._fire(layers, the_plot)


def _new_game(art: Sequence[str]) -> Any:
    sprites = {"P": example.PlayerSprite}
    sprites |= dict.fromkeys(example.UPWARD_BOLT_CHARS, example.UpwardLaserBoltSprite)
    sprites |= dict.fromkeys(example.DOWNWARD_BOLT_CHARS, _EnemyBolt)
    drapes = {"B": example.BunkerDrape, "X": example.MarauderDrape}
    order = ["P", *drapes, *list(sprites)[1:]]
    return example.ascii_art.ascii_art_to_game(art, " ", sprites, drapes, update_schedule=order)


class Marauders(PycolabEnv):
    def __init__(self, art: Sequence[str] = example.GAME_ART, render_mode: str | None = None) -> None:
        super().__init__(partial(_new_game, art), ACTIONS, characters=CHARACTERS, render_mode=render_mode)

    def render(self) -> Any:
        return draw_board(self._board) if self.render_mode == "rgb_array" else super().render()


def prepare(*, engine: Engine = "pycolab") -> Launch:
    """The compiled backend plays the same episodes as pycolab, and serves only batches."""
    return Launch(settings={"engine": engine}, batched=engine == "compiled")


def make_env(*, engine: Engine = "pycolab", render_mode: str | None = None) -> Marauders:
    return Marauders(render_mode=render_mode)
