"""Construction, repair and training."""

from gameagents_sc2.sim.abilities import (
    BAD_PLACE,
    BUILD_COMMAND_CENTER,
    GATHER,
    SUCCESS,
    TOO_CLOSE_TO_RESOURCES,
)
from gameagents_sc2.sim.jit import compiled
from gameagents_sc2.sim.movement import ARRIVAL_DISTANCE, approach, head_for
from gameagents_sc2.sim.orders import begin_order
from gameagents_sc2.sim.placement import settle
from gameagents_sc2.sim.players import owner_of, pay, report_failure
from gameagents_sc2.sim.state import (
    COMMAND_CENTER,
    GEYSER,
    MINERALS,
    NOBODY,
    REFINERY,
    STRUCTURE,
    WORKER,
    Game,
    Unit,
)
from gameagents_sc2.sim.terrain import clamp, distance_to_box, gap, is_box_free, length
from gameagents_sc2.sim.unit_pool import create_unit, product_of, supply_used, take_census

MAX_TRAINING = 5
# The least distance from a command centre to a resource, between centres.
_MINERAL_CLEARANCE, _GEYSER_CLEARANCE = 6.0, 7.0
_STARTING_HEALTH = 0.1
# How far from the footprint a builder comes out. A real one stood this far off, clear of the picture.
_STEP_OFF = 0.5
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
            and unit.source == NOBODY
            and max(abs(unit.x - x), abs(unit.y - y)) <= 1.5
        ):
            return slot
    return NOBODY


@compiled
def check_site(game: Game, kind_index: int, x: float, y: float) -> int:
    """Give SUCCESS, or the reason why a structure cannot stand here."""
    if kind_index == REFINERY:
        return BAD_PLACE if free_geyser_at(game, x, y) == NOBODY else SUCCESS
    kind = game.rules.kinds[kind_index]
    if not is_box_free(game, x, y, kind.half_width, kind.half_height):
        return BAD_PLACE
    if kind_index == COMMAND_CENTER:
        for index in range(game.census.resource_count):
            unit = game.units[game.census.resources[index]]
            clearance = _MINERAL_CLEARANCE if unit.role == MINERALS else _GEYSER_CLEARANCE
            if length(unit.x - x, unit.y - y) < clearance:
                return TOO_CLOSE_TO_RESOURCES
    return SUCCESS


@compiled
def build(game: Game, worker: Unit) -> bool:
    """Walk to the site, found the structure and work on it. Give True when the order is over."""
    kind_index = worker.order - BUILD_COMMAND_CENTER
    kind = game.rules.kinds[kind_index]
    dx, dy = worker.x - worker.goal_x, worker.y - worker.goal_y
    if (
        not worker.on_site
        and distance_to_box(dx, dy, kind.half_width, kind.half_height) > worker.radius + ARRIVAL_DISTANCE
    ):
        head_for(worker, worker.goal_x, worker.goal_y, kind.half_width, kind.half_height)
        return worker.stuck
    if worker.target == NOBODY:
        worker.target = _found(game, worker, kind_index)
        return worker.target == NOBODY
    site = game.units[worker.target]
    if site.progress >= 1 or not (worker.on_site or site.occupant == NOBODY):
        return True
    if not worker.on_site:
        _step_onto(game, worker, site)
    site.timer += 1
    site.progress = min(site.timer / kind.build_loops, 1.0)
    site.health = min(
        site.health + (1 - _STARTING_HEALTH) * kind.health / kind.build_loops + 1e-9, kind.health
    )
    if site.progress < 1:
        return False
    site.timer = 0.0
    owner_of(game, worker).score += kind.score_built
    take_census(game)
    if kind_index == REFINERY and worker.queued == 0:
        begin_order(game, worker, GATHER, site.slot, site.x, site.y)
        return False
    return True


@compiled
def _step_onto(game: Game, worker: Unit, site: Unit) -> None:
    """A real builder works within the footprint, where the structure covers it and takes the clicks."""
    kind = game.rules.kinds[site.kind]
    dx, dy = worker.x - site.x, worker.y - site.y
    across = max(abs(dx) / (kind.half_width + _STEP_OFF), abs(dy) / (kind.half_height + _STEP_OFF))
    if across < 1e-9:
        dy, across = -kind.half_height - _STEP_OFF, 1.0
    worker.origin_x, worker.origin_y = site.x + dx / across, site.y + dy / across
    worker.x, worker.y = site.x + dx / 2, site.y + dy / 2
    site.occupant, worker.on_site = worker.slot, True


@compiled
def _found(game: Game, worker: Unit, kind_index: int) -> int:
    result = check_site(game, kind_index, worker.goal_x, worker.goal_y)
    if result != SUCCESS:
        report_failure(game, worker, result)
        return NOBODY
    slot = create_unit(game, kind_index, worker.owner, worker.goal_x, worker.goal_y)
    if slot == NOBODY:
        return NOBODY
    site = game.units[slot]
    site.progress = 0.0
    site.health *= _STARTING_HEALTH
    cap_geyser(game, site)
    take_census(game)
    # Whoever stands on the site is moved off it when collisions are resolved.
    for index in range(game.census.mobile_count):
        game.units[game.census.actors[index]].restless = True
    return slot


@compiled
def cap_geyser(game: Game, structure: Unit) -> None:
    """A refinery draws on the geyser under it, which stays in the game and shows the same contents."""
    if structure.kind == REFINERY:
        structure.source = free_geyser_at(game, structure.x, structure.y)
        if structure.source != NOBODY:
            geyser = game.units[structure.source]
            geyser.source, structure.contents = structure.slot, geyser.contents


@compiled
def needs_repair(game: Game, unit: Unit, owner: int) -> bool:
    mechanical = unit.owner == owner and (unit.role == WORKER or unit.role == STRUCTURE)
    return mechanical and unit.progress >= 1 and unit.health < game.rules.kinds[unit.kind].health


@compiled
def find_repair(game: Game, worker: Unit) -> int:
    force = game.census.forces[worker.owner]
    for index in range(force.unit_count):
        unit = game.units[force.units[index]]
        if (
            unit.slot != worker.slot
            and needs_repair(game, unit, worker.owner)
            and gap(game, worker, unit) <= _AUTO_REPAIR_RANGE
        ):
            return unit.slot
    return NOBODY


@compiled
def repair(game: Game, worker: Unit) -> bool:
    """Restore health as fast as the unit is built. Give True when the order is over."""
    patient = game.units[worker.target]
    if not needs_repair(game, patient, worker.owner) or owner_of(game, worker).minerals == 0:
        return True
    if gap(game, worker, patient) > _REPAIR_RANGE:
        approach(game, worker, patient)
        return worker.stuck
    kind = game.rules.kinds[patient.kind]
    patient.health = min(patient.health + kind.health / kind.build_loops, kind.health)
    worker.repair_debt += _REPAIR_COST * kind.cost / kind.build_loops
    if worker.repair_debt >= 1:
        worker.repair_debt -= 1
        pay(owner_of(game, worker), 1)
    return False


@compiled
def train(game: Game, structure: Unit) -> int:
    """Work on the head of the queue, which waits until there is supply for it.

    Give the slot of a unit that is finished, or NOBODY.
    """
    kind_index, owner = product_of(structure), int(structure.owner)
    kind = game.rules.kinds[kind_index]
    if not structure.supply_taken:
        if supply_used(game, owner)[0] + kind.supply_used > game.census.forces[owner].supply_cap:
            return NOBODY
        structure.supply_taken = True
    structure.timer = min(structure.timer + 1, kind.build_loops)
    if structure.timer < kind.build_loops:
        return NOBODY
    slot = create_unit(game, kind_index, owner, structure.x, structure.y)
    if slot != NOBODY:
        structure.training -= 1
        structure.timer, structure.supply_taken = 0.0, False
        owner_of(game, structure).score += kind.score_trained
        _step_out(game, structure, game.units[slot])
        take_census(game)
    return slot


@compiled
def _step_out(game: Game, structure: Unit, unit: Unit) -> None:
    """A new unit leaves on the side of the rally point, or else at the bottom."""
    kind = game.rules.kinds[structure.kind]
    width, height = kind.half_width + unit.radius, kind.half_height + unit.radius
    dx, dy = structure.rally_x - structure.x, structure.rally_y - structure.y
    if not structure.rallies:
        dx, dy = 0.0, -height
    settle(game, unit, structure.x + clamp(dx, -width, width), structure.y + clamp(dy, -height, height))
    unit.origin_x, unit.origin_y = unit.x, unit.y


@compiled
def cancel_training(game: Game, structure: Unit, position: int) -> None:
    if position < structure.training:
        structure.training -= 1
        pay(owner_of(game, structure), -game.rules.kinds[product_of(structure)].cost)
        if position == 0:
            structure.timer, structure.supply_taken = 0.0, False
