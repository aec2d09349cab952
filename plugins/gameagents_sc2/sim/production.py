"""Construction, repair and training."""

from gameagents_sc2.sim.abilities import BUILD_COMMAND_CENTER, GATHER, MOVE
from gameagents_sc2.sim.jit import compiled
from gameagents_sc2.sim.mining import is_harvestable
from gameagents_sc2.sim.movement import ARRIVAL_DISTANCE, approach, head_for
from gameagents_sc2.sim.orders import begin_order, pay
from gameagents_sc2.sim.roster import create_unit, product_of, settle, supply_used, take_census
from gameagents_sc2.sim.state import (
    COMMAND_CENTER,
    GEYSER,
    MINERALS,
    NOBODY,
    REFINERY,
    SELF,
    STRUCTURE,
    WORKER,
    Game,
    Unit,
)
from gameagents_sc2.sim.terrain import clamp, distance_to_box, gap, is_box_free, length

MAX_TRAINING = 5
# The least distance from a command centre to a resource, between centres.
_MINERAL_CLEARANCE, _GEYSER_CLEARANCE = 6.0, 7.0
_STARTING_HEALTH = 0.1
_REPAIR_COST = 0.25
_REPAIR_RANGE = 0.5
_AUTO_REPAIR_RANGE = 5.0


@compiled
def free_geyser_at(game: Game, x: float, y: float) -> int:
    for slot in range(game.status.slots):
        unit = game.units[slot]
        if (
            unit.alive
            and unit.role == GEYSER
            and not unit.hidden
            and max(abs(unit.x - x), abs(unit.y - y)) <= 1.5
        ):
            return slot
    return NOBODY


@compiled
def can_place(game: Game, kind_index: int, x: float, y: float) -> bool:
    if kind_index == REFINERY:
        return free_geyser_at(game, x, y) != NOBODY
    if kind_index == COMMAND_CENTER:
        for slot in range(game.status.slots):
            unit = game.units[slot]
            clearance = _MINERAL_CLEARANCE if unit.role == MINERALS else _GEYSER_CLEARANCE
            if unit.alive and MINERALS <= unit.role <= GEYSER and length(unit.x - x, unit.y - y) < clearance:
                return False
    kind = game.rules.kinds[kind_index]
    return is_box_free(game, x, y, kind.half_width, kind.half_height)


@compiled
def build(game: Game, worker: Unit) -> bool:
    """Walk to the site, found the structure and work on it. Give True when the order is over."""
    kind_index = worker.order - BUILD_COMMAND_CENTER
    kind = game.rules.kinds[kind_index]
    dx, dy = worker.x - worker.goal_x, worker.y - worker.goal_y
    at_work = worker.target != NOBODY and game.units[worker.target].occupant == worker.slot
    if (
        not at_work
        and distance_to_box(dx, dy, kind.half_width, kind.half_height) > worker.radius + ARRIVAL_DISTANCE
    ):
        head_for(worker, worker.goal_x, worker.goal_y, kind.half_width, kind.half_height)
        return worker.stuck
    if worker.target == NOBODY:
        worker.target = _found(game, kind_index, worker.goal_x, worker.goal_y)
        return worker.target == NOBODY
    site = game.units[worker.target]
    if site.progress >= 1 or not (at_work or site.occupant == NOBODY):
        return True
    site.occupant, worker.planted = worker.slot, True
    site.timer += 1
    site.progress = min(site.timer / kind.build_loops, 1.0)
    site.health = min(
        site.health + (1 - _STARTING_HEALTH) * kind.health / kind.build_loops + 1e-9, kind.health
    )
    if site.progress < 1:
        return False
    site.timer = 0.0
    game.status.score += kind.score_built
    take_census(game)
    if kind_index == REFINERY and worker.queued == 0:
        begin_order(game, worker, GATHER, site.slot, site.x, site.y)
        return False
    return True


@compiled
def _found(game: Game, kind_index: int, x: float, y: float) -> int:
    slot = create_unit(game, kind_index, SELF, x, y) if can_place(game, kind_index, x, y) else NOBODY
    if slot == NOBODY:
        return NOBODY
    site = game.units[slot]
    site.progress = 0.0
    site.health *= _STARTING_HEALTH
    cap_geyser(game, site)
    take_census(game)
    # Whoever stands on the site is moved off it when collisions are resolved.
    for index in range(game.census.actor_count):
        game.units[game.census.actors[index]].restless = True
    return slot


@compiled
def cap_geyser(game: Game, structure: Unit) -> None:
    """A refinery takes over the gas of the geyser under it."""
    if structure.kind == REFINERY:
        structure.source = free_geyser_at(game, structure.x, structure.y)
        if structure.source != NOBODY:
            geyser = game.units[structure.source]
            geyser.hidden, geyser.selected, structure.contents = True, False, geyser.contents


@compiled
def needs_repair(game: Game, unit: Unit) -> bool:
    mechanical = unit.side == SELF and (unit.role == WORKER or unit.role == STRUCTURE)
    return mechanical and unit.progress >= 1 and unit.health < game.rules.kinds[unit.kind].health


@compiled
def find_repair(game: Game, worker: Unit) -> int:
    for index in range(game.census.own_count):
        unit = game.units[game.census.own[index]]
        if (
            unit.slot != worker.slot
            and needs_repair(game, unit)
            and gap(game, worker, unit) <= _AUTO_REPAIR_RANGE
        ):
            return unit.slot
    return NOBODY


@compiled
def repair(game: Game, worker: Unit) -> bool:
    """Restore health as fast as the unit is built. Give True when the order is over."""
    patient = game.units[worker.target]
    if not needs_repair(game, patient) or game.status.minerals == 0:
        return True
    if gap(game, worker, patient) > _REPAIR_RANGE:
        approach(game, worker, patient)
        return worker.stuck
    kind = game.rules.kinds[patient.kind]
    patient.health = min(patient.health + kind.health / kind.build_loops, kind.health)
    worker.repair_debt += _REPAIR_COST * kind.cost / kind.build_loops
    if worker.repair_debt >= 1:
        worker.repair_debt -= 1
        pay(game, 1)
    return False


@compiled
def train(game: Game, structure: Unit) -> None:
    """Work on the head of the queue, which waits until there is supply for it."""
    kind_index = product_of(structure)
    kind = game.rules.kinds[kind_index]
    if not structure.supply_taken:
        if supply_used(game) + kind.supply_used > game.census.supply_cap:
            return
        structure.supply_taken = True
    structure.timer = min(structure.timer + 1, kind.build_loops)
    if structure.timer < kind.build_loops:
        return
    slot = create_unit(game, kind_index, SELF, structure.x, structure.y)
    if slot == NOBODY:
        return
    structure.training -= 1
    structure.timer, structure.supply_taken = 0.0, False
    game.status.score += kind.score_trained
    _send_out(game, structure, game.units[slot])
    take_census(game)


@compiled
def _send_out(game: Game, structure: Unit, unit: Unit) -> None:
    """A new unit leaves on the side of the rally point, or else at the bottom."""
    kind = game.rules.kinds[structure.kind]
    width, height = kind.half_width + unit.radius, kind.half_height + unit.radius
    dx, dy = structure.goal_x - structure.x, structure.goal_y - structure.y
    if not structure.rallies:
        dx, dy = 0.0, -height
    settle(game, unit, structure.x + clamp(dx, -width, width), structure.y + clamp(dy, -height, height))
    unit.origin_x, unit.origin_y = unit.x, unit.y
    if structure.rallies:
        target = structure.target
        mines = unit.role == WORKER and target != NOBODY and is_harvestable(game.units[target])
        order = GATHER if mines else MOVE
        if (game.rules.kinds[unit.kind].abilities >> order) & 1:
            begin_order(game, unit, order, target, structure.goal_x, structure.goal_y)


@compiled
def cancel_training(game: Game, structure: Unit, position: int) -> None:
    if position < structure.training:
        structure.training -= 1
        pay(game, -game.rules.kinds[product_of(structure)].cost)
        if position == 0:
            structure.timer, structure.supply_taken = 0.0, False
