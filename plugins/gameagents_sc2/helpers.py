"""Helper actions: named clicks that are worked out from the unit list alone, for both back ends."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gameagents_sc2.compat import actions, features
from gameagents_sc2.scenario import CAMERA_WIDTH
from gameagents_sc2.units import BARRACKS, COMMAND_CENTER, MARINE

# isort: split
from pysc2.lib.units import Protoss, Terran, Zerg

# The three races' unit types whose speed is 0 in the game's catalog.
# fmt: off
IMMOBILE_TYPES = (
    5, 6, 11, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31, 32, 37, 38, 39, 40, 41, 42, 47, 58,
    59, 60, 61, 62, 63, 64, 65, 66, 67, 68, 69, 70, 71, 72, 86, 87, 88, 89, 90, 91, 92, 93, 94, 95, 96, 97,
    98, 99, 100, 101, 102, 103, 115, 116, 117, 118, 119, 120, 125, 130, 131, 132, 133, 135, 136, 137, 138,
    142, 150, 493, 500, 503, 504, 687, 690, 732, 734, 824, 830, 894, 1910, 1911, 1912, 1913, 1955, 1956,
    1960,
)
# fmt: on
_TYPE_COUNT = features.SCREEN_FEATURES.unit_type.scale
_CAN_MOVE = ~np.isin(np.arange(_TYPE_COUNT), IMMOBILE_TYPES)
_SELF, _NEUTRAL = int(features.PlayerRelative.SELF), int(features.PlayerRelative.NEUTRAL)
_FINISHED = 100
_DIRECTIONS = np.array([(0, 0), (1, 0), (-1, 0), (0, 1), (0, -1)])
# The unit list gives whole pixels, so a unit may stand this far from the centre of its pixel.
_POSITION_ERROR = math.sqrt(0.5)


@dataclass(frozen=True)
class Helper:
    """A `select_point` on the next of the player's finished units of some types."""

    types: tuple[int, ...] = ()
    """Empty for every type that can move."""
    radius: float = MARINE.radius
    """The least radius of those types, in world units."""
    mode: int = actions.SelectPointAct.select
    orders: tuple[int, ...] = ()
    """pysc2's raw function ids, one of which must be the unit's first order. Empty for any."""


_WORKERS = (Terran.SCV, Protoss.Probe, Zerg.Drone)
_HARVESTING = tuple(
    int(function.id) for function in actions.RAW_FUNCTIONS if function.name.startswith("Harvest_")
)

HELPERS = {
    "select_next_unit": Helper(),
    "select_next_worker": Helper(_WORKERS),
    "select_next_miner": Helper(_WORKERS, orders=_HARVESTING),
    "select_next_command_center": Helper(
        (Terran.CommandCenter, Terran.OrbitalCommand, Terran.PlanetaryFortress), COMMAND_CENTER.radius
    ),
    "select_next_barracks": Helper((Terran.Barracks,), BARRACKS.radius),
    "select_all_barracks": Helper(
        (Terran.Barracks,), BARRACKS.radius, actions.SelectPointAct.select_all_type
    ),
}


class Helpers:
    """The helpers among a list of function names. `units` is always a batch, [game, unit, column]."""

    def __init__(self, names: Sequence[str], columns: Sequence[str], screen: tuple[int, int]) -> None:
        self.names = tuple(name for name in names if name in HELPERS)
        self._by_choice = {choice: HELPERS[name] for choice, name in enumerate(names) if name in HELPERS}
        self._wanted_types = {
            choice: np.isin(np.arange(_TYPE_COUNT), helper.types) if helper.types else _CAN_MOVE
            for choice, helper in self._by_choice.items()
        }
        self.is_helper = np.array([name in HELPERS for name in names])
        self._columns = {name: index for index, name in enumerate(columns)}
        self._last_pixel = np.array(screen) - 1
        self._pixels_per_unit = screen[0] / CAMERA_WIDTH

    def write_masks(self, units: np.ndarray, masks: np.ndarray) -> None:
        """A helper is available while the list holds a unit for it."""
        for choice in self._by_choice:
            masks[:, choice] = self._candidates(choice, units).any(axis=1)

    def clicks(self, units: np.ndarray, choices: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each game: whether it chose an available helper, and the mode and pixel of its click."""
        clicked = np.zeros(len(units), bool)
        modes, pixels = np.zeros(len(units), np.int64), np.zeros((len(units), 2), np.int64)
        for choice, helper in self._by_choice.items():
            candidates = self._candidates(choice, units)
            games = np.flatnonzero((choices == choice) & candidates.any(axis=1))
            if len(games):
                clicked[games], modes[games] = True, helper.mode
                pixels[games] = self._aim(helper, units[games], candidates[games])
        return clicked, modes, pixels

    def _column(self, units: np.ndarray, name: str) -> np.ndarray:
        return units[..., self._columns[name]]

    def _candidates(self, choice: int, units: np.ndarray) -> np.ndarray:
        candidates = (
            self._wanted_types[choice][self._column(units, "unit_type")]
            & (self._column(units, "alliance") == _SELF)
            & (self._column(units, "build_progress") == _FINISHED)
        )
        if orders := self._by_choice[choice].orders:
            candidates[candidates] = np.isin(self._column(units, "order_id_0")[candidates], orders)
        return candidates

    def _aim(self, helper: Helper, units: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        """Go round the list from the last selected unit, to the first candidate that a click can reach.

        Without passing over covered units, the round would stop for as long as two units overlap.
        """
        count = units.shape[1]
        places = np.arange(count)
        last_selected = np.where(self._column(units, "is_selected") != 0, places, -1).max(axis=1)
        turns = np.where(candidates, (places - last_selected[:, None] - 1) % count, count)
        targets = turns.argmin(axis=1)
        pixels, is_clear = self._spot(helper, units, targets)
        games = np.flatnonzero(~is_clear)
        while len(games):
            turns[games, targets[games]] = count
            games = games[turns[games].min(axis=1) < count]
            targets[games] = turns[games].argmin(axis=1)
            spots, is_clear = self._spot(helper, units[games], targets[games])
            pixels[games[is_clear]] = spots[is_clear]
            games = games[~is_clear]
        return pixels

    def _spot(self, helper: Helper, units: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A pixel of each target, and whether it is clear of the units that are drawn over the target.

        Those are the moving units: all of them for a structure, and else those later in the list.
        """
        games = np.arange(len(units))
        x, y = (self._column(units, axis).astype(np.int32) for axis in "xy")
        alliances, moves = self._column(units, "alliance"), _CAN_MOVE[self._column(units, "unit_type")]
        is_later = np.arange(units.shape[1]) > targets[:, None]
        above = moves & (alliances != 0) & (alliances != _NEUTRAL) & (is_later | ~moves[games, targets, None])
        reach = math.floor(helper.radius * self._pixels_per_unit - _POSITION_ERROR)
        offsets = _DIRECTIONS * reach if reach > 0 else _DIRECTIONS[:1]
        centres = np.stack([x[games, targets], y[games, targets]], axis=1)
        spots = np.clip(centres[:, None] + offsets, 0, self._last_pixel)
        squared = (spots[..., :1] - x[:, None]) ** 2 + (spots[..., 1:] - y[:, None]) ** 2
        clearance = np.sqrt(np.where(above[:, None], squared, np.inf).min(axis=2))
        cover = MARINE.radius * self._pixels_per_unit
        # Beyond this, more room is no better, so the centre wins.
        best = np.minimum(clearance, cover + _POSITION_ERROR).argmax(axis=1)
        return spots[games, best], clearance[games, best] > cover
