"""The player vector and the unit list, as pysc2 derives them from the game's messages."""

import math

import numpy as np

from gameagents_sc2.sim.abilities import ATTACK, IDLE, TRAIN_SCV
from gameagents_sc2.sim.geometry import is_inside, to_image
from gameagents_sc2.sim.jit import compiled, inlined
from gameagents_sc2.sim.mining import FIELD_RANGE, count_harvesters, is_harvestable, is_home, workplace
from gameagents_sc2.sim.players import alliance
from gameagents_sc2.sim.selection import is_idle_worker
from gameagents_sc2.sim.state import (
    GEYSER,
    MINERALS,
    NO_OWNER,
    NOBODY,
    REFINERY,
    SCV,
    WORKER,
    Game,
    Player,
    Record,
    Unit,
)
from gameagents_sc2.sim.terrain import is_shown, length
from gameagents_sc2.sim.unit_pool import product_of, supply_used

_NEUTRAL_ID = 16
_CARRYING_MINERALS, _CARRYING_GAS = 271, 273
_WORKERS_PER_FIELD, _WORKERS_PER_REFINERY = 2, 3


@compiled
def player_id_of(unit: Unit) -> int:
    return _NEUTRAL_ID if unit.owner == NO_OWNER else int(unit.owner)


@compiled
def buff_of(unit: Unit) -> int:
    return 0 if unit.cargo == 0 else _CARRYING_GAS if unit.carries_gas else _CARRYING_MINERALS


@inlined
def is_fighting(unit: Unit) -> bool:
    """The real game lists a unit that fights of its own accord with an order to attack.

    That holds too for one whose foe has died on this loop, and which will look for another on the next.
    """
    return unit.foe != NOBODY or (unit.alert and unit.cooldown > 0)


@inlined
def count_orders(unit: Unit) -> int:
    return unit.training + unit.queued + (unit.order != IDLE or is_fighting(unit))


@compiled
def first_order(game: Game, unit: Unit) -> int:
    if unit.training:
        return TRAIN_SCV + product_of(unit) - SCV
    if unit.order != IDLE:
        return int(unit.order)
    return ATTACK if is_fighting(unit) else int(game.orders[unit.slot, 0].order)


@compiled
def _is_field_of(home: Unit, unit: Unit) -> bool:
    return unit.role == MINERALS and length(unit.x - home.x, unit.y - home.y) <= FIELD_RANGE


@compiled
def harvesters(game: Game, unit: Unit) -> tuple[int, int]:
    """How many workers a command centre or a refinery has, and how many it should have."""
    assigned = ideal = 0
    if unit.kind == REFINERY and unit.progress >= 1 and is_harvestable(unit, unit.owner):
        assigned, ideal = count_harvesters(game, unit), _WORKERS_PER_REFINERY
    elif is_home(unit, unit.owner):
        for slot in range(game.status.slots):
            other = game.units[slot]
            field = workplace(other) if other.role == WORKER else slot
            if other.alive and field != NOBODY and _is_field_of(unit, game.units[field]):
                assigned += other.role == WORKER and other.owner == unit.owner
                ideal += _WORKERS_PER_FIELD * (other.role == MINERALS)
    return assigned, ideal


@compiled
def describe_player(game: Game, player: Player, out: np.ndarray) -> None:
    """In the order of pysc2's `Player`. There are never warp gates or larvae."""
    force = game.census.forces[player.id]
    out[0], out[1], out[2] = player.id, player.minerals, player.gas
    # As in the real game, the workers' supply leaves out those in training.
    out[3], out[5] = supply_used(game, player.id)
    out[4], out[6], out[8] = force.supply_cap, force.worker_supply, force.army
    for index in range(force.unit_count):
        out[7] += is_idle_worker(game.units[force.units[index]])


@compiled
def list_units(game: Game, player: Player, screen: Record, order_ids: np.ndarray, out: np.ndarray) -> None:
    """Fill rows with the columns of `interface.unit_features`. `order_ids` is by ability.

    The units come by slot, which is also the order of their tags.
    """
    count = 0
    for slot in range(game.status.slots):
        unit = game.units[slot]
        x, y = to_image(player, screen, unit)
        if count == len(out) or not (is_shown(game, player, unit) and is_inside(screen, x, y)):
            continue
        row, kind = out[count], game.rules.kinds[unit.kind]
        count += 1
        # The protocol carries single precision, and pysc2 truncates.
        health = np.float64(np.float32(unit.health))
        row[0], row[1], row[2], row[3] = kind.type_id, alliance(player.id, unit), math.floor(x), math.floor(y)
        row[4], row[5] = int(health), int(health / np.float32(kind.health) * 255)
        row[6], row[7] = unit.selected_by[player.id], int(np.float64(np.float32(unit.progress)) * 100)
        if unit.role == MINERALS:
            row[8] = min(unit.contents, 32767)
        elif unit.role == GEYSER or unit.kind == REFINERY:
            row[9] = min(unit.contents, 32767)
        if unit.owner == player.id:
            row[10], row[11] = int(np.float32(unit.cooldown)), count_orders(unit)
            row[12] = order_ids[first_order(game, unit)] if row[11] else 0
            row[13] = buff_of(unit)
            row[14], row[15] = harvesters(game, unit)
