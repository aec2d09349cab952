"""What a unit can do, and the one way to order it. Agents, maps and rally points all go through here."""

import numpy as np

from gameagents_sc2.sim import abilities as ab
from gameagents_sc2.sim.healing import can_be_healed
from gameagents_sc2.sim.jit import compiled, inlined, widened
from gameagents_sc2.sim.mining import is_harvestable, is_home
from gameagents_sc2.sim.movement import formation_centre
from gameagents_sc2.sim.orders import enqueue, is_build_order
from gameagents_sc2.sim.players import alliance, owner_of, pay
from gameagents_sc2.sim.production import (
    MAX_TRAINING,
    cancel_training,
    check_site,
    free_geyser_at,
    needs_repair,
)
from gameagents_sc2.sim.selection import is_idle_worker
from gameagents_sc2.sim.state import (
    BARRACKS,
    ENEMY,
    NO_OWNER,
    NOBODY,
    PICKUP,
    REFINERY,
    STRUCTURE,
    WORKER,
    Game,
    Player,
    Unit,
)
from gameagents_sc2.sim.targeting import can_hit
from gameagents_sc2.sim.terrain import clamp, gap, length, snap
from gameagents_sc2.sim.unit_pool import remove_unit, take_census

_CANCEL_REFUND = 0.75
_WALKS = 1 << ab.SMART | 1 << ab.MOVE | 1 << ab.PATROL | 1 << ab.ATTACK
_RALLIES = 1 << ab.RALLY_UNITS | 1 << ab.RALLY_WORKERS


@inlined
def unit_abilities(game: Game, unit: Unit) -> int:
    """What a unit can do now."""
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
    if bits >> ab.BUILD_COMMAND_CENTER:
        if not game.census.forces[unit.owner].depots:
            bits &= ~(1 << ab.BUILD_BARRACKS)
        minerals = owner_of(game, unit).minerals
        for ability in range(ab.BUILD_COMMAND_CENTER, ab.TRAIN_MARINE + 1):
            if minerals < game.rules.kinds[ability - ab.BUILD_COMMAND_CENTER].cost:
                bits &= ~(1 << ability)
    return bits


@compiled
def offered(game: Game, player: Player) -> int:
    """The abilities on a player's command card, and the conditions of the interface functions.

    The card is that of the leading type in the selection: the army, then workers, then structures.
    """
    force = game.census.forces[player.id]
    bits, leading, count, training = 0, 1 << 20, 0, False
    conditions = 1 << ab.ALWAYS | (force.army > 0) << ab.HAS_ARMY
    for index in range(force.unit_count):
        unit = game.units[force.units[index]]
        conditions |= is_idle_worker(unit) << ab.HAS_IDLE_WORKER
        if unit.selected_by[player.id]:
            count += 1
            training = unit.training > 0
            rank = unit.role << 8 | unit.kind
            if rank <= leading:
                bits = unit_abilities(game, unit) | (bits if rank == leading else 0)
                leading = rank
    conditions |= (count > 1) << ab.SEVERAL_SELECTED | (count == 1 and training) << ab.SHOWS_PRODUCTION
    return bits | conditions


@compiled
def command_group(
    game: Game, slots: np.ndarray, ability: int, target: int, x: float, y: float, queued: bool
) -> int:
    """Command some living units of one player. All that are able obey, but only one builds or trains.

    Give SUCCESS if any obeys, and otherwise a reason why none does.
    """
    chosen = _choose_producer(game, slots, ability, x, y) if ability >= ab.BUILD_COMMAND_CENTER else NOBODY
    rules = game.rules
    x, y = clamp(x, rules.left, rules.right), clamp(y, rules.bottom, rules.top)
    keeps_shape, centre_x, centre_y = formation_centre(game, slots, x, y)
    keeps_shape &= target == NOBODY and (_WALKS >> ability) & 1 != 0
    result = ab.NOT_SUPPORTED
    for slot in slots:
        if chosen in (NOBODY, np.int64(slot)):
            unit, dx, dy = game.units[slot], 0.0, 0.0
            if keeps_shape and unit.role <= WORKER:
                dx, dy = unit.x - centre_x, unit.y - centre_y
            answer = command_unit(game, unit, ability, target, x + dx, y + dy, queued)
            if result == ab.NOT_SUPPORTED or answer == ab.SUCCESS:
                result = answer
    return result


@compiled
def _choose_producer(game: Game, slots: np.ndarray, ability: int, x: float, y: float) -> int:
    """The shortest queue trains. The nearest worker builds, if possible one that is not building."""
    chosen, least = NOBODY, 1e9
    for slot in slots:
        unit = game.units[slot]
        if (unit_abilities(game, unit) >> ability) & 1:
            load = float(unit.training)
            if is_build_order(ability):
                load = length(unit.x - x, unit.y - y) + 1000 * is_build_order(unit.order)
            if load < least:
                chosen, least = slot, load
    return chosen


@compiled
def command_unit(game: Game, unit: Unit, ability: int, target: int, x: float, y: float, queued: bool) -> int:
    """Give one unit one order, at a unit or else at a point. The answer is the protocol's ActionResult."""
    if not (unit_abilities(game, unit) >> ability) & 1:
        return _why_unable(game, unit, ability)
    if target != NOBODY and ability < ab.BUILD_COMMAND_CENTER:
        other = game.units[target]
        # Only a mark on the ground is too large to be clicked as a unit.
        if other.role != PICKUP or other.radius < 1:
            x, y = other.x, other.y
        if other.role == PICKUP:
            target = NOBODY
    rules = game.rules
    x, y = clamp(x, rules.left, rules.right), clamp(y, rules.bottom, rules.top)
    if ability >= ab.BUILD_COMMAND_CENTER:
        return _produce(game, unit, ability, x, y, queued)
    if unit.role == STRUCTURE:
        return _command_structure(game, unit, ability, target, x, y, queued)
    return _command_mobile(game, unit, ability, NOBODY if target == unit.slot else target, x, y, queued)


@compiled
def _why_unable(game: Game, unit: Unit, ability: int) -> int:
    has_button = (game.rules.kinds[unit.kind].abilities >> ability) & 1 and unit.progress >= 1
    if not has_button or ability < ab.BUILD_COMMAND_CENTER:
        return ab.NOT_SUPPORTED
    if ability == ab.BUILD_BARRACKS and not game.census.forces[unit.owner].depots:
        return ab.NEEDS_TECH
    return ab.NOT_ENOUGH_MINERALS


@compiled
def _meaning_of_smart(game: Game, unit: Unit, target: int) -> int:
    if target == NOBODY:
        return ab.MOVE
    other = game.units[target]
    if alliance(unit.owner, other) == ENEMY:
        return ab.ATTACK
    if game.rules.kinds[unit.kind].heal_rate > 0 and can_be_healed(game, unit, other):
        return ab.HEAL
    if unit.role == WORKER:
        if other.progress < 1 and other.occupant == NOBODY and other.kind <= BARRACKS:
            return ab.BUILD_COMMAND_CENTER + other.kind
        if is_harvestable(other, unit.owner):
            return ab.GATHER
        if unit.cargo and is_home(other, unit.owner):
            return ab.RETURN
        if needs_repair(game, other, unit.owner):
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
    if order == ab.GATHER and (target == NOBODY or not is_harvestable(game.units[target], unit.owner)):
        return ab.BAD_TARGET
    if order == ab.REPAIR and (target == NOBODY or not needs_repair(game, game.units[target], unit.owner)):
        return ab.BAD_TARGET
    if order == ab.HEAL and (target == NOBODY or not can_be_healed(game, unit, game.units[target])):
        return ab.BAD_TARGET
    if order == ab.ATTACK and target != NOBODY and kind.damage > 0 and not can_hit(kind, game.units[target]):
        return ab.BAD_TARGET
    if order == ab.HALT:
        order = ab.STOP
    cannot_be_hit = target != NOBODY and (game.units[target].owner == NO_OWNER or kind.damage == 0)
    misdirected = order == ab.RETURN and target != NOBODY and not is_home(game.units[target], unit.owner)
    if order == ab.PATROL or misdirected or (order == ab.ATTACK and cannot_be_hit):
        target = NOBODY
    elif order == ab.STOP or order == ab.HOLD:
        target, x, y = NOBODY, unit.x, unit.y
    return enqueue(game, unit, order, target, x, y, queued)


@compiled
def _command_structure(
    game: Game, unit: Unit, ability: int, target: int, x: float, y: float, queued: bool
) -> int:
    kind = game.rules.kinds[unit.kind]
    at_enemy = target != NOBODY and alliance(unit.owner, game.units[target]) == ENEMY
    if ability == ab.CANCEL_TRAINING:
        cancel_training(game, unit, unit.training - 1)
    elif ability == ab.CANCEL_BUILDING:
        pay(owner_of(game, unit), -int(_CANCEL_REFUND * kind.cost))
        remove_unit(game, unit)
        take_census(game)
    elif ability == ab.STOP:
        return enqueue(game, unit, ability, NOBODY, unit.x, unit.y, queued)
    elif ability == ab.ATTACK or (ability == ab.SMART and at_enemy and (kind.abilities >> ab.ATTACK) & 1):
        if target == NOBODY or target == unit.slot or game.units[target].owner == NO_OWNER:
            return ab.BAD_TARGET
        if not can_hit(kind, game.units[target]):
            return ab.BAD_TARGET
        if gap(game, unit, game.units[target]) > kind.range:
            return ab.OUT_OF_RANGE
        return enqueue(game, unit, ab.ATTACK, target, x, y, queued)
    elif kind.abilities & _RALLIES:
        unit.rallies = target != unit.slot
        unit.rally_target, unit.rally_x, unit.rally_y = target if unit.rallies else NOBODY, x, y
    else:
        return ab.NOT_SUPPORTED
    return ab.SUCCESS


@compiled
def _produce(game: Game, unit: Unit, ability: int, x: float, y: float, queued: bool) -> int:
    kind_index = ability - ab.BUILD_COMMAND_CENTER
    kind = game.rules.kinds[kind_index]
    if is_build_order(ability):
        geyser = free_geyser_at(game, x, y) if kind_index == REFINERY else NOBODY
        if geyser != NOBODY:
            x, y = game.units[geyser].x, game.units[geyser].y
        x, y = snap(x, kind.half_width), snap(y, kind.half_height)
        result = check_site(game, kind_index, x, y)
        if result == ab.SUCCESS:
            result = enqueue(game, unit, ability, NOBODY, x, y, queued)
        if result != ab.SUCCESS:
            return result
    elif unit.training == MAX_TRAINING or unit.role != STRUCTURE:
        return ab.QUEUE_FULL
    else:
        unit.training += 1
    pay(owner_of(game, unit), kind.cost)
    return ab.SUCCESS


@compiled
def follow_rally(game: Game, structure: Unit, unit: Unit) -> None:
    """A new worker gathers from a resource that is its rally point. Otherwise a unit walks there."""
    target = widened(structure.rally_target)
    mines = unit.role == WORKER and target != NOBODY and is_harvestable(game.units[target], unit.owner)
    command_unit(
        game, unit, ab.GATHER if mines else ab.MOVE, target, structure.rally_x, structure.rally_y, False
    )
