"""Every way to select units. The modes are the values of pysc2's arguments."""

import math

from gameagents_sc2.sim.abilities import IDLE
from gameagents_sc2.sim.geometry import covers, height_rank, is_inside, to_image
from gameagents_sc2.sim.jit import compiled
from gameagents_sc2.sim.state import ARMY, NOBODY, SELF, WORKER, Game, Record, Unit
from gameagents_sc2.sim.terrain import is_shown

_SELECT, _TOGGLE, _ALL_OF_TYPE, _ADD_ALL_OF_TYPE = range(4)
_RECALL, _SET, _APPEND, _SET_AND_STEAL, _APPEND_AND_STEAL = range(5)
_KEEP_ONE, _DROP_ONE, _KEEP_TYPE, _DROP_TYPE = range(4)
_ONE_WORKER, _ADD_WORKER, _ALL_WORKERS, _ADD_ALL_WORKERS = range(4)


@compiled
def begin_selection(game: Game, add: bool) -> None:
    """Clear the selection. A unit of another side is never selected together with others."""
    for slot in range(game.status.slots):
        unit = game.units[slot]
        unit.selected &= add and unit.side == SELF


@compiled
def unit_at(game: Game, screen: Record, column: int, row: int) -> int:
    """The unit that the screen shows on a pixel."""
    found, highest = NOBODY, 0
    for slot in range(game.status.slots):
        unit = game.units[slot]
        x, y = to_image(game, screen, unit)
        if (
            covers(screen, x, y, unit.radius, column, row)
            and is_shown(game, unit)
            and height_rank(unit) >= highest
        ):
            found, highest = slot, height_rank(unit)
    return found


@compiled
def select_point(game: Game, screen: Record, mode: int, column: int, row: int) -> None:
    """A click on open ground leaves the selection as it is."""
    slot = unit_at(game, screen, column, row)
    if slot == NOBODY:
        return
    clicked = game.units[slot]
    adds = mode in (_TOGGLE, _ADD_ALL_OF_TYPE)
    if clicked.side != SELF and adds:
        return
    was_selected = clicked.selected
    begin_selection(game, adds)
    clicked.selected = not (mode == _TOGGLE and was_selected)
    if clicked.side == SELF and mode >= _ALL_OF_TYPE:
        for index in range(game.census.own_count):
            unit = game.units[game.census.own[index]]
            x, y = to_image(game, screen, unit)
            unit.selected |= unit.kind == clicked.kind and not unit.hidden and is_inside(screen, x, y)


@compiled
def _is_boxed(game: Game, screen: Record, call: Record, unit: Unit) -> bool:
    x, y = to_image(game, screen, unit)
    left, right = min(call.screen[0], call.screen2[0]), max(call.screen[0], call.screen2[0])
    top, bottom = min(call.screen[1], call.screen2[1]), max(call.screen[1], call.screen2[1])
    column, row = min(max(math.floor(x), left), right), min(max(math.floor(y), top), bottom)
    return not unit.hidden and covers(screen, x, y, unit.radius, column, row)


@compiled
def select_rect(game: Game, screen: Record, call: Record) -> None:
    """A box takes the mobile units that it touches, or else the structures. An empty one does nothing."""
    highest = 0
    for index in range(game.census.own_count):
        unit = game.units[game.census.own[index]]
        if _is_boxed(game, screen, call, unit):
            highest = max(highest, height_rank(unit))
    if highest == 0:
        return
    begin_selection(game, call.select_add != 0)
    for index in range(game.census.own_count):
        unit = game.units[game.census.own[index]]
        unit.selected |= height_rank(unit) == highest and _is_boxed(game, screen, call, unit)


@compiled
def select_army(game: Game, add: bool) -> None:
    begin_selection(game, add)
    for index in range(game.census.own_count):
        unit = game.units[game.census.own[index]]
        unit.selected |= unit.role == ARMY


@compiled
def is_idle_worker(unit: Unit) -> bool:
    return unit.role == WORKER and unit.order == IDLE and unit.queued == 0


@compiled
def select_idle_worker(game: Game, mode: int) -> None:
    """Asking for one worker again and again goes through them in turn."""
    first = after_selected = NOBODY
    passed_selected = False
    for index in range(game.census.own_count):
        unit = game.units[game.census.own[index]]
        if is_idle_worker(unit):
            first = unit.slot if first == NOBODY else first
            if passed_selected and not unit.selected and after_selected == NOBODY:
                after_selected = unit.slot
            passed_selected |= unit.selected
    chosen = first if after_selected == NOBODY else after_selected
    begin_selection(game, mode in (_ADD_WORKER, _ADD_ALL_WORKERS))
    for index in range(game.census.own_count):
        unit = game.units[game.census.own[index]]
        unit.selected |= is_idle_worker(unit) and (mode >= _ALL_WORKERS or unit.slot == chosen)


@compiled
def select_in_panel(game: Game, mode: int, position: int) -> None:
    """The panel lists the selected units by slot."""
    clicked = NOBODY
    for slot in range(game.status.slots):
        if game.units[slot].selected:
            clicked = slot if position == 0 else clicked
            position -= 1
    if clicked == NOBODY:
        return
    for slot in range(game.status.slots):
        unit = game.units[slot]
        meant = unit.kind == game.units[clicked].kind if mode >= _KEEP_TYPE else slot == clicked
        unit.selected &= meant == (mode in (_KEEP_ONE, _KEEP_TYPE))


@compiled
def use_control_group(game: Game, mode: int, group: int) -> None:
    """Recalling an empty group, or storing an empty selection, does nothing."""
    bit = 1 << group
    anyone = False
    for index in range(game.census.own_count):
        unit = game.units[game.census.own[index]]
        anyone |= unit.groups & bit != 0 if mode == _RECALL else unit.selected
    if not anyone:
        return
    if mode == _RECALL:
        begin_selection(game, False)
    for index in range(game.census.own_count):
        unit = game.units[game.census.own[index]]
        if mode == _RECALL:
            unit.selected = unit.groups & bit != 0
        elif unit.selected:
            unit.groups = bit if mode >= _SET_AND_STEAL else unit.groups | bit
        elif mode in (_SET, _SET_AND_STEAL):
            unit.groups &= ~bit
