"""Turns pysc2's table of functions into the records that the engine reads."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gameagents_sc2.compat import actions
from gameagents_sc2.sim import abilities
from gameagents_sc2.sim.calls import GESTURES
from gameagents_sc2.sim.state import FUNCTION

_CONDITIONS = {
    **dict.fromkeys(
        ("no_op", "move_camera", "select_point", "select_rect", "control_group"), abilities.ALWAYS
    ),
    "select_unit": abilities.SEVERAL_SELECTED,
    "select_idle_worker": abilities.HAS_IDLE_WORKER,
    "select_army": abilities.HAS_ARMY,
    "build_queue": abilities.SHOWS_PRODUCTION,
}

# What pysc2's unit list shows as the order id of each ability.
ORDER_IDS = np.array([actions.RAW_ABILITY_ID_TO_FUNC_ID[ability.id] for ability in abilities.ABILITIES])


def pack_functions(functions: Sequence[Any]) -> np.ndarray:
    return np.array([_pack(function) for function in functions], FUNCTION)


def _pack(function: Any) -> tuple[int, int, int]:
    gesture = function.function_type.__name__
    if gesture in _CONDITIONS:
        return GESTURES.index(gesture), 0, _CONDITIONS[gesture]
    ability = abilities.BY_GAME_ID.get(function.ability_id)
    # pysc2 hides a function that has a more general form.
    if ability is None or function.general_id:
        return 0, 0, abilities.NEVER
    # It offers a general function only in the forms that the listed ability has.
    forms = {listed.function_type for listed in actions.ABILITY_IDS[abilities.ABILITIES[ability].id]}
    return GESTURES.index(gesture), ability, ability if function.function_type in forms else abilities.NEVER
