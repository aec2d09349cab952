"""Units appear and go."""

from gameagents_sc2.sim.abilities import GATHER, IDLE
from gameagents_sc2.sim.jit import compiled, inlined
from gameagents_sc2.sim.orders import begin_order, clear_queue, leave_workplace
from gameagents_sc2.sim.players import owner_of, pay
from gameagents_sc2.sim.rng import uniform
from gameagents_sc2.sim.state import (
    ARMY,
    BARRACKS,
    COMMAND_CENTER,
    MAP_SIZE,
    MARINE,
    MAX_UNITS,
    NOBODY,
    OWNERS,
    PICKUP,
    SCV,
    STRUCTURE,
    SUPPLY_DEPOT,
    WORKER,
    Game,
    Unit,
)
from gameagents_sc2.sim.terrain import block_footprint

MAX_SUPPLY = 200
_SCAN_PHASES = 5040  # A multiple of every interval between scans.


@compiled
def take_census(game: Game) -> None:
    """Derive the lists, counts and blocked cells from the units."""
    census = game.census
    census.obstacles = game.rules.winding
    census.kinds_alive = census.mobile_count = census.structure_count = 0
    census.resource_count = census.pickup_count = census.producer_count = 0
    for owner in range(OWNERS):
        force = census.forces[owner]
        force.unit_count = force.army = force.depots = 0
        force.army_supply = force.worker_supply = force.supply_cap = 0
    for row in range(MAP_SIZE):
        game.status.blocked[row] = game.rules.cliffs[row]
    for slot in range(game.status.slots):
        unit = game.units[slot]
        if not unit.alive:
            continue
        census.kinds_alive |= 1 << unit.kind
        if unit.role == PICKUP:
            census.pickups[census.pickup_count] = slot
            census.pickup_count += 1
        elif unit.role <= WORKER:
            census.actors[census.mobile_count] = slot
            census.mobile_count += 1
        elif unit.role == STRUCTURE:
            census.structures[census.structure_count] = slot
            census.structure_count += 1
        else:
            census.resources[census.resource_count] = slot
            census.resource_count += 1
        if unit.role <= STRUCTURE:
            _enlist(game, unit)
        if game.rules.kinds[unit.kind].half_width > 0:
            census.obstacles += 1
            block_footprint(game, unit)
    census.actor_count = census.mobile_count
    for index in range(census.structure_count):
        unit = game.units[census.structures[index]]
        if unit.progress >= 1 and game.rules.kinds[unit.kind].damage > 0:
            census.actors[census.actor_count] = unit.slot
            census.actor_count += 1


@inlined
def _enlist(game: Game, unit: Unit) -> None:
    census, kind = game.census, game.rules.kinds[unit.kind]
    force = census.forces[unit.owner]
    force.units[force.unit_count] = unit.slot
    force.unit_count += 1
    if unit.role == ARMY:
        force.army += 1
        force.army_supply += kind.supply_used
    elif unit.role == WORKER:
        force.worker_supply += kind.supply_used
    elif unit.progress >= 1:
        force.supply_cap = min(force.supply_cap + kind.supply_given, MAX_SUPPLY)
        force.depots += unit.kind == SUPPLY_DEPOT
        census.producers[census.producer_count] = unit.slot
        census.producer_count += unit.kind == COMMAND_CENTER or unit.kind == BARRACKS


@compiled
def product_of(structure: Unit) -> int:
    """The kind that a command centre or a barracks trains."""
    return SCV if structure.kind == COMMAND_CENTER else MARINE


@compiled
def supply_used(game: Game, owner: int) -> tuple[int, int]:
    """The supply that a player uses in all, and that of its army.

    Both count a unit from the moment at which its training starts.
    """
    force = game.census.forces[owner]
    used, army = force.army_supply + force.worker_supply, force.army_supply
    for index in range(game.census.producer_count):
        unit = game.units[game.census.producers[index]]
        if unit.supply_taken and unit.owner == owner:
            kind = game.rules.kinds[product_of(unit)]
            used += kind.supply_used
            army += kind.supply_used * (kind.role == ARMY)
    return used, army


@compiled
def create_unit(game: Game, kind_index: int, owner: int, x: float, y: float) -> int:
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
    unit.kind, unit.owner, unit.role, unit.radius = kind_index, owner, kind.role, kind.radius
    unit.health, unit.contents, unit.progress, unit.facing_y = kind.health, kind.contents, 1.0, -1.0
    unit.target = unit.foe = unit.provoker = unit.source = unit.occupant = unit.rally_target = NOBODY
    unit.x, unit.y, unit.shield, unit.energy, unit.moves = x, y, kind.shield, kind.energy, kind.moves
    if kind.damage > 0:
        unit.scan_phase = int(uniform(game, 0.0, float(_SCAN_PHASES)))
    return slot


@compiled
def remove_unit(game: Game, unit: Unit) -> None:
    """Take a unit out, with every reference to it. The caller takes the census."""
    unit.alive = False
    for owner in range(OWNERS):
        unit.selected_by[owner] = False
    clear_queue(game, unit)
    begin_order(game, unit, IDLE, NOBODY, unit.x, unit.y)
    pay(owner_of(game, unit), -unit.training * game.rules.kinds[product_of(unit)].cost)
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
        unit.foe, unit.wind_up, unit.hits_left, unit.alert = NOBODY, 0.0, 0, True
    if unit.provoker == gone.slot:
        unit.provoker = NOBODY
    if unit.source == gone.slot:
        unit.source = NOBODY
    if unit.rally_target == gone.slot:
        unit.rally_target = NOBODY
    if unit.target == gone.slot:
        leave_workplace(game, unit)
        # A miner looks for another field near its goal.
        unit.order, unit.target = GATHER if unit.order == GATHER else IDLE, NOBODY
        unit.origin_x, unit.origin_y, unit.alert = unit.x, unit.y, True
    for index in range(unit.queued):
        waiting = game.orders[unit.slot, index]
        if waiting.target == gone.slot:
            waiting.order, waiting.target = IDLE, NOBODY
