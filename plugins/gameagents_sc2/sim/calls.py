"""Carries out one pysc2 function call."""

import numpy as np

from gameagents_sc2.sim import selection
from gameagents_sc2.sim.abilities import NOT_SUPPORTED, REPAIR, SUCCESS
from gameagents_sc2.sim.commands import cast, offered
from gameagents_sc2.sim.geometry import to_world
from gameagents_sc2.sim.jit import compiled
from gameagents_sc2.sim.production import cancel_training
from gameagents_sc2.sim.state import NOBODY, Game, Record
from gameagents_sc2.sim.terrain import clamp

# pysc2's function types, by its names for them.
GESTURES = (
    *("no_op", "move_camera", "select_point", "select_rect", "control_group", "select_unit"),
    *(
        "select_idle_worker",
        "select_army",
        "build_queue",
        "autocast",
        "cmd_quick",
        "cmd_screen",
        "cmd_minimap",
    ),
)
(
    _NO_OP,
    _MOVE_CAMERA,
    _SELECT_POINT,
    _SELECT_RECT,
    _CONTROL_GROUP,
    _SELECT_UNIT,
    _SELECT_IDLE_WORKER,
    _SELECT_ARMY,
    _BUILD_QUEUE,
    _AUTOCAST,
    _QUICK,
    _SCREEN,
    _MINIMAP,
) = range(len(GESTURES))


@compiled
def move_camera(game: Game, x: float, y: float) -> None:
    rules = game.rules
    if rules.movable_camera:
        game.status.camera_x = np.float32(clamp(x, rules.left, rules.right))
        game.status.camera_y = np.float32(clamp(y, rules.bottom, rules.top))


@compiled
def toggle_auto_repair(game: Game) -> None:
    for slot in range(game.status.slots):
        unit = game.units[slot]
        unit.auto_repair ^= unit.selected and (game.rules.kinds[unit.kind].abilities >> REPAIR) & 1 != 0


@compiled
def perform(game: Game, view: Record, function: Record, call: Record) -> int:
    """A function that is not available does nothing."""
    if not (offered(game) >> function.condition) & 1:
        return NOT_SUPPORTED
    gesture = function.gesture
    if gesture >= _QUICK:
        target = NOBODY
        x, y = to_world(game, view.minimap, call.minimap[0], call.minimap[1])
        if gesture == _SCREEN:
            x, y = to_world(game, view.screen, call.screen[0], call.screen[1])
            target = selection.unit_at(game, view.screen, call.screen[0], call.screen[1])
        return cast(game, function.ability, target, x, y, call.queued != 0)
    if gesture == _MOVE_CAMERA:
        x, y = to_world(game, view.minimap, call.minimap[0], call.minimap[1])
        move_camera(game, x, y)
    elif gesture == _SELECT_POINT:
        selection.select_point(game, view.screen, call.select_point_act, call.screen[0], call.screen[1])
    elif gesture == _SELECT_RECT:
        selection.select_rect(game, view.screen, call)
    elif gesture == _CONTROL_GROUP:
        selection.use_control_group(game, call.control_group_act, call.control_group_id)
    elif gesture == _SELECT_UNIT:
        selection.select_in_panel(game, call.select_unit_act, call.select_unit_id)
    elif gesture == _SELECT_IDLE_WORKER:
        selection.select_idle_worker(game, call.select_worker)
    elif gesture == _SELECT_ARMY:
        selection.select_army(game, call.select_add != 0)
    elif gesture == _AUTOCAST:
        toggle_auto_repair(game)
    elif gesture == _BUILD_QUEUE:
        for slot in range(game.status.slots):
            if game.units[slot].selected:
                cancel_training(game, game.units[slot], call.build_queue_id)
    return SUCCESS
