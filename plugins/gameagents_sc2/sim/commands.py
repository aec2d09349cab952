"""Which abilities the selected units offer, and what casting one does."""

from gameagents_sc2.sim import abilities as ab
from gameagents_sc2.sim.jit import compiled
from gameagents_sc2.sim.mining import is_harvestable, is_home
from gameagents_sc2.sim.orders import give_order, is_build_order, pay
from gameagents_sc2.sim.production import (
    MAX_TRAINING,
    can_place,
    cancel_training,
    free_geyser_at,
    needs_repair,
)
from gameagents_sc2.sim.roster import remove_unit, take_census
from gameagents_sc2.sim.selection import is_idle_worker
from gameagents_sc2.sim.state import (
    BARRACKS,
    ENEMY,
    NEUTRAL,
    NOBODY,
    PICKUP,
    REFINERY,
    SELF,
    STRUCTURE,
    WORKER,
    Game,
    Unit,
)
from gameagents_sc2.sim.terrain import clamp, length, snap

_CANCEL_REFUND = 0.75


@compiled
def unit_abilities(game: Game, unit: Unit) -> int:
    """What one of the player's units can do now."""
    bits = game.rules.kinds[unit.kind].abilities
    if unit.progress < 1:
        return bits & (1 << ab.CANCEL_BUILDING)
    bits &= ~(1 << ab.CANCEL_BUILDING)
    if not unit.cargo:
        bits &= ~(1 << ab.RETURN)
    if not unit.training:
        bits &= ~(1 << ab.CANCEL_TRAINING)
    if not (is_build_order(unit.order) and unit.target != NOBODY):
        bits &= ~(1 << ab.HALT)
    if not game.census.depots:
        bits &= ~(1 << ab.BUILD_BARRACKS)
    if bits >> ab.BUILD_COMMAND_CENTER:
        for ability in range(ab.BUILD_COMMAND_CENTER, ab.TRAIN_MARINE + 1):
            if game.status.minerals < game.rules.kinds[ability - ab.BUILD_COMMAND_CENTER].cost:
                bits &= ~(1 << ability)
    return bits


@compiled
def offered(game: Game) -> int:
    """The abilities on the command card, and the conditions of the interface functions.

    The card is that of the leading type in the selection: the army, then workers, then structures.
    """
    bits, leading, count, training = 0, 1 << 20, 0, False
    conditions = 1 << ab.ALWAYS | (game.census.army > 0) << ab.HAS_ARMY
    for index in range(game.census.own_count):
        unit = game.units[game.census.own[index]]
        conditions |= is_idle_worker(unit) << ab.HAS_IDLE_WORKER
        if unit.selected:
            count += 1
            training = unit.training > 0
            rank = unit.role << 8 | unit.kind
            if rank <= leading:
                bits = unit_abilities(game, unit) | (bits if rank == leading else 0)
                leading = rank
    conditions |= (count > 1) << ab.SEVERAL_SELECTED | (count == 1 and training) << ab.SHOWS_PRODUCTION
    return bits | conditions


@compiled
def cast(game: Game, ability: int, target: int, x: float, y: float, queued: bool) -> int:
    """Command the selected units. All that are able obey, but only one builds or trains."""
    rules = game.rules
    if target != NOBODY and ability < ab.BUILD_COMMAND_CENTER:
        other = game.units[target]
        # Only a mark on the ground is too large to be clicked as a unit.
        if other.role != PICKUP or other.radius < 1:
            x, y = other.x, other.y
        if other.role == PICKUP:
            target = NOBODY
    x, y = clamp(x, rules.left, rules.right), clamp(y, rules.bottom, rules.top)
    if ability >= ab.BUILD_COMMAND_CENTER:
        return _produce(game, ability, x, y, queued)
    result = ab.NOT_SUPPORTED
    for slot in range(game.status.slots):
        unit = game.units[slot]
        if unit.selected and unit.side == SELF and (unit_abilities(game, unit) >> ability) & 1:
            if unit.role == STRUCTURE:
                answer = _command_structure(game, unit, ability, target, x, y)
            else:
                answer = _command_mobile(
                    game, unit, ability, NOBODY if target == slot else target, x, y, queued
                )
            result = result if result == ab.SUCCESS else answer
    return result


@compiled
def _meaning_of_smart(game: Game, unit: Unit, target: int) -> int:
    if target == NOBODY:
        return ab.MOVE
    other = game.units[target]
    if other.side == ENEMY:
        return ab.ATTACK
    if unit.role == WORKER:
        if other.progress < 1 and other.occupant == NOBODY and other.kind <= BARRACKS:
            return ab.BUILD_COMMAND_CENTER + other.kind
        if is_harvestable(other):
            return ab.GATHER
        if unit.cargo and is_home(other):
            return ab.RETURN
        if needs_repair(game, other):
            return ab.REPAIR
    return ab.MOVE


@compiled
def _command_mobile(game: Game, unit: Unit, order: int, target: int, x: float, y: float, queued: bool) -> int:
    kind = game.rules.kinds[unit.kind]
    if order == ab.SMART:
        order = _meaning_of_smart(game, unit, target)
        if not (kind.abilities >> order) & 1:
            return ab.NOT_SUPPORTED
    if order == ab.SPRAY:  # It only paints the ground, which no layer shows.
        return ab.SUCCESS
    if order == ab.GATHER and (target == NOBODY or not is_harvestable(game.units[target])):
        return ab.BAD_TARGET
    if order == ab.REPAIR and (target == NOBODY or not needs_repair(game, game.units[target])):
        return ab.BAD_TARGET
    if order == ab.HALT:
        order = ab.STOP
    cannot_be_hit = target != NOBODY and (game.units[target].side == NEUTRAL or kind.damage == 0)
    misdirected = order == ab.RETURN and target != NOBODY and not is_home(game.units[target])
    if order == ab.PATROL or misdirected or (order == ab.ATTACK and cannot_be_hit):
        target = NOBODY
    elif order == ab.STOP or order == ab.HOLD:
        target, x, y = NOBODY, unit.x, unit.y
    return give_order(game, unit, order, target, x, y, queued)


@compiled
def _command_structure(game: Game, unit: Unit, ability: int, target: int, x: float, y: float) -> int:
    kind = game.rules.kinds[unit.kind]
    if ability == ab.CANCEL_TRAINING:
        cancel_training(game, unit, unit.training - 1)
    elif ability == ab.CANCEL_BUILDING:
        pay(game, -int(_CANCEL_REFUND * kind.cost))
        remove_unit(game, unit)
        take_census(game)
    elif kind.abilities & (1 << ab.RALLY_UNITS | 1 << ab.RALLY_WORKERS):
        unit.rallies = target != unit.slot
        unit.target, unit.goal_x, unit.goal_y = target if unit.rallies else NOBODY, x, y
    else:
        return ab.NOT_SUPPORTED
    return ab.SUCCESS


@compiled
def _produce(game: Game, ability: int, x: float, y: float, queued: bool) -> int:
    """The shortest queue trains. The nearest worker builds, if possible one that is not building."""
    kind_index = ability - ab.BUILD_COMMAND_CENTER
    kind = game.rules.kinds[kind_index]
    if game.status.minerals < kind.cost:
        return ab.NOT_ENOUGH_MINERALS
    chosen, least = NOBODY, 1e9
    for index in range(game.census.own_count):
        unit = game.units[game.census.own[index]]
        if unit.selected and (unit_abilities(game, unit) >> ability) & 1:
            load = float(unit.training)
            if is_build_order(ability):
                load = length(unit.x - x, unit.y - y) + 1000 * is_build_order(unit.order)
            if load < least:
                chosen, least = unit.slot, load
    if chosen == NOBODY:
        return ab.NOT_SUPPORTED
    unit = game.units[chosen]
    if is_build_order(ability):
        geyser = free_geyser_at(game, x, y) if kind_index == REFINERY else NOBODY
        if geyser != NOBODY:
            x, y = game.units[geyser].x, game.units[geyser].y
        x, y = snap(x, kind.half_width), snap(y, kind.half_height)
        if not can_place(game, kind_index, x, y):
            return ab.BAD_PLACE
        if give_order(game, unit, ability, NOBODY, x, y, queued) != ab.SUCCESS:
            return ab.QUEUE_FULL
    elif unit.training == MAX_TRAINING or unit.role != STRUCTURE:
        return ab.QUEUE_FULL
    else:
        unit.training += 1
    pay(game, kind.cost)
    return ab.SUCCESS
