"""StarCraft II for gameagents: the real game through pysc2, and a simulator of the mini-games.

The names here, with the unit types in `gameagents_sc2.units`, are the public interface.
"""

from typing import Any

# Importing the core loads this plugin, which must not find its own modules half imported.
import gameagents  # noqa: F401
from gameagents_sc2 import units
from gameagents_sc2.maps import MINI_GAMES
from gameagents_sc2.registration import scenario_game
from gameagents_sc2.scenario import Box, Defaults, Either, Order, Points, Ring, Scenario, Spawn, Wave
from gameagents_sc2.units import Healing, UnitType, Weapon

__all__ = [
    "MINI_GAMES",
    "Box",
    "Defaults",
    "Either",
    "Healing",
    "Order",
    "Points",
    "Pysc2Agent",
    "Ring",
    "Scenario",
    "Spawn",
    "UnitType",
    "Wave",
    "Weapon",
    "scenario_game",
    "units",
]


def __getattr__(name: str) -> Any:
    """Importing this package must not import pysc2."""
    if name != "Pysc2Agent":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from gameagents_sc2.game.agent import Pysc2Agent

    return Pysc2Agent
