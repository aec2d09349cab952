"""Units appear and go."""

import math

from gameagents_sc2.sim.abilities import GATHER, IDLE
from gameagents_sc2.sim.jit import compiled
from gameagents_sc2.sim.orders import begin_order, clear_queue, leave_workplace, pay
from gameagents_sc2.sim.state import (
    ARMY,
    BARRACKS,
    COMMAND_CENTER,
    ENEMY,
    MAP_SIZE,
    MARINE,
    MAX_UNITS,
    NOBODY,
    PICKUP,
    REFINERY,
    SCV,
    SELF,
    STRUCTURE,
    SUPPLY_DEPOT,
    WORKER,
    Game,
    Unit,
)
from gameagents_sc2.sim.terrain import block_footprint, clamp, is_box_free

MAX_SUPPLY = 200
_GOLDEN_ANGLE = math.pi * (3 - math.sqrt(5))
_SPOTS_TRIED = 4000


@compiled
def take_census(game: Game) -> None:
    """Derive the lists, counts and blocked cells from the units."""
    census = game.census
    census.kinds_alive = census.obstacles = census.army = census.workers = census.depots = 0
    census.army_supply = census.worker_supply = census.supply_cap = 0
    census.actor_count = census.own_count = census.enemy_count = census.pickup_count = (
        census.producer_count
    ) = 0
    for row in range(MAP_SIZE):
        game.status.blocked[row] = 0
    for slot in range(game.status.slots):
        unit = game.units[slot]
        if not unit.alive:
            continue
        census.kinds_alive |= 1 << unit.kind
        if game.rules.kinds[unit.kind].half_width > 0:
            census.obstacles += 1
            block_footprint(game, unit)
        if unit.role <= WORKER:
            census.actors[census.actor_count] = slot
            census.actor_count += 1
        if unit.role == PICKUP:
            census.pickups[census.pickup_count] = slot
            census.pickup_count += 1
        elif unit.side == ENEMY:
            census.enemies[census.enemy_count] = slot
            census.enemy_count += 1
        elif unit.side == SELF:
            census.own[census.own_count] = slot
            census.own_count += 1
            _count_own(game, unit)


@compiled
def _count_own(game: Game, unit: Unit) -> None:
    census, kind = game.census, game.rules.kinds[unit.kind]
    if unit.role == ARMY:
        census.army += 1
        census.army_supply += kind.supply_used
    elif unit.role == WORKER:
        census.workers += 1
        census.worker_supply += kind.supply_used
    elif unit.progress >= 1:
        census.supply_cap = min(census.supply_cap + kind.supply_given, MAX_SUPPLY)
        census.producers[census.producer_count] = unit.slot
        census.producer_count += unit.kind == COMMAND_CENTER or unit.kind == BARRACKS
        census.depots += unit.kind == SUPPLY_DEPOT


@compiled
def product_of(structure: Unit) -> int:
    """The kind that a command centre or a barracks trains."""
    return SCV if structure.kind == COMMAND_CENTER else MARINE


@compiled
def supply_used(game: Game) -> int:
    """Units count from the moment at which their training starts."""
    used = game.census.army_supply + game.census.worker_supply
    for index in range(game.census.producer_count):
        unit = game.units[game.census.producers[index]]
        if unit.supply_taken:
            used += game.rules.kinds[product_of(unit)].supply_used
    return used


@compiled
def settle(game: Game, unit: Unit, x: float, y: float) -> None:
    """Put a unit on the free spot nearest to a point, searching outwards on a sunflower spiral."""
    rules, radius = game.rules, unit.radius
    margin = 0.0 if unit.role == PICKUP else radius
    unit.x = x = clamp(x, rules.left + margin, rules.right - margin)
    unit.y = y = clamp(y, rules.bottom + margin, rules.top - margin)
    for attempt in range(_SPOTS_TRIED):
        reach = 0.25 * math.sqrt(attempt)
        spot_x = x + reach * math.cos(attempt * _GOLDEN_ANGLE)
        spot_y = y + reach * math.sin(attempt * _GOLDEN_ANGLE)
        if is_box_free(game, spot_x, spot_y, margin, margin) and not _is_crowded(game, unit, spot_x, spot_y):
            unit.x, unit.y = spot_x, spot_y
            return


@compiled
def _is_crowded(game: Game, unit: Unit, x: float, y: float) -> bool:
    """Pickups make way only for each other, and so do mobile units."""
    # Newest first: a new unit most often finds its place taken by those that came just before it.
    for slot in range(game.status.slots - 1, -1, -1):
        other = game.units[slot]
        rivals = other.role == PICKUP if unit.role == PICKUP else other.role <= WORKER
        overlaps = (other.x - x) ** 2 + (other.y - y) ** 2 < (other.radius + unit.radius) ** 2 - 1e-9
        if overlaps and rivals and other.alive and slot != unit.slot:
            return True
    return False


@compiled
def create_unit(game: Game, kind_index: int, side: int, x: float, y: float) -> int:
    """Give the new unit's slot, or NOBODY if the game is full. The caller takes the census."""
    status = game.status
    slot = 0
    while slot < status.slots and game.units[slot].alive:
        slot += 1
    if slot == MAX_UNITS:
        return NOBODY
    status.slots = max(status.slots, slot + 1)
    status.serial += 1
    game.units[slot] = game.blank[0]
    unit, kind = game.units[slot], game.rules.kinds[kind_index]
    unit.alive, unit.slot, unit.serial = True, slot, status.serial
    unit.kind, unit.side, unit.role, unit.radius = kind_index, side, kind.role, kind.radius
    unit.health, unit.contents, unit.progress, unit.facing_y = kind.health, kind.contents, 1.0, -1.0
    unit.target = unit.foe = unit.provoker = unit.source = unit.occupant = NOBODY
    unit.x, unit.y = x, y
    return slot


@compiled
def remove_unit(game: Game, unit: Unit) -> None:
    """Take a unit out, with every reference to it. The caller takes the census."""
    unit.alive = unit.selected = False
    if unit.role <= WORKER:
        clear_queue(game, unit)
        begin_order(game, unit, IDLE, NOBODY, unit.x, unit.y)
    elif unit.role == STRUCTURE:
        pay(game, -unit.training * game.rules.kinds[product_of(unit)].cost)
        if unit.kind == REFINERY and unit.source != NOBODY:
            geyser = game.units[unit.source]
            geyser.hidden, geyser.contents = False, unit.contents
    for index in range(game.status.missile_count):
        missile = game.status.missiles[index]
        if missile.target == unit.slot:
            missile.target = NOBODY
        if missile.shooter == unit.slot:
            missile.shooter = NOBODY
    for slot in range(game.status.slots):
        if game.units[slot].alive:
            _forget(game, game.units[slot], unit)


@compiled
def _forget(game: Game, unit: Unit, gone: Unit) -> None:
    if unit.foe == gone.slot:
        unit.foe, unit.wind_up = NOBODY, 0.0
    if unit.provoker == gone.slot:
        unit.provoker = NOBODY
    if unit.source == gone.slot:
        unit.source = NOBODY
    if unit.target == gone.slot:
        if unit.role <= WORKER:
            leave_workplace(game, unit)
            # A miner looks for another field near its goal.
            unit.order = GATHER if unit.order == GATHER else IDLE
            unit.origin_x, unit.origin_y = unit.x, unit.y
        unit.target = NOBODY
    for index in range(unit.queued):
        waiting = game.orders[unit.slot, index]
        if waiting.target == gone.slot:
            waiting.order, waiting.target = IDLE, NOBODY
