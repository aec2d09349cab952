"""The player vector and the unit list, as pysc2 derives them from the game's messages."""

import math

import numpy as np

from gameagents_sc2.sim.abilities import IDLE, TRAIN_SCV
from gameagents_sc2.sim.geometry import is_inside, to_image
from gameagents_sc2.sim.jit import compiled, inlined
from gameagents_sc2.sim.mining import FIELD_RANGE, count_harvesters, is_harvestable, is_home, workplace
from gameagents_sc2.sim.roster import product_of, supply_used
from gameagents_sc2.sim.selection import is_idle_worker
from gameagents_sc2.sim.state import (
    ENEMY,
    GEYSER,
    MINERALS,
    NOBODY,
    REFINERY,
    SCV,
    SELF,
    WORKER,
    Game,
    Record,
    Unit,
)
from gameagents_sc2.sim.terrain import is_shown, length

PLAYER_ID, ENEMY_ID, NEUTRAL_ID = 1, 2, 16
_CARRYING_MINERALS, _CARRYING_GAS = 271, 273
_WORKERS_PER_FIELD, _WORKERS_PER_REFINERY = 2, 3


@compiled
def owner_of(unit: Unit) -> int:
    return PLAYER_ID if unit.side == SELF else ENEMY_ID if unit.side == ENEMY else NEUTRAL_ID


@compiled
def buff_of(unit: Unit) -> int:
    return 0 if unit.cargo == 0 else _CARRYING_GAS if unit.carries_gas else _CARRYING_MINERALS


@inlined
def count_orders(unit: Unit) -> int:
    """The game tells only the player's own orders."""
    if unit.side != SELF:
        return 0
    return unit.training + unit.queued + (unit.order != IDLE)


@compiled
def first_order(game: Game, unit: Unit) -> int:
    if unit.training:
        return TRAIN_SCV + product_of(unit) - SCV
    return int(game.orders[unit.slot, 0].order if unit.order == IDLE else unit.order)


@compiled
def _is_field_of(home: Unit, unit: Unit) -> bool:
    return unit.role == MINERALS and length(unit.x - home.x, unit.y - home.y) <= FIELD_RANGE


@compiled
def harvesters(game: Game, unit: Unit) -> tuple[int, int]:
    """How many workers a command centre or a refinery has, and how many it should have."""
    assigned = ideal = 0
    if unit.kind == REFINERY and unit.progress >= 1 and is_harvestable(unit):
        assigned, ideal = count_harvesters(game, unit), _WORKERS_PER_REFINERY
    elif is_home(unit):
        for slot in range(game.status.slots):
            other = game.units[slot]
            field = workplace(other) if other.role == WORKER else slot
            if other.alive and field != NOBODY and _is_field_of(unit, game.units[field]):
                assigned += other.role == WORKER
                ideal += _WORKERS_PER_FIELD * (other.role == MINERALS)
    return assigned, ideal


@compiled
def describe_player(game: Game, out: np.ndarray) -> None:
    """In the order of pysc2's `Player`. There are never warp gates or larvae."""
    census = game.census
    out[0], out[1], out[2] = PLAYER_ID, game.status.minerals, game.status.gas
    out[3], out[4] = supply_used(game), census.supply_cap
    out[5], out[6], out[8] = census.army_supply, census.worker_supply, census.army
    for index in range(census.own_count):
        out[7] += is_idle_worker(game.units[census.own[index]])


@compiled
def list_units(game: Game, screen: Record, order_ids: np.ndarray, out: np.ndarray) -> None:
    """Fill rows with the columns of `interface.unit_features`. `order_ids` is by ability."""
    count = 0
    for slot in range(game.status.slots):
        unit = game.units[slot]
        x, y = to_image(game, screen, unit)
        if count == len(out) or not (is_shown(game, unit) and is_inside(screen, x, y)):
            continue
        row, kind = out[count], game.rules.kinds[unit.kind]
        count += 1
        # The protocol carries single precision, and pysc2 truncates.
        health = np.float64(np.float32(unit.health))
        row[0], row[1], row[2], row[3] = kind.type_id, unit.side, math.floor(x), math.floor(y)
        row[4], row[5] = int(health), int(health / np.float32(kind.health) * 255)
        row[6], row[7] = unit.selected, int(np.float64(np.float32(unit.progress)) * 100)
        if unit.role == MINERALS:
            row[8] = min(unit.contents, 32767)
        elif unit.role == GEYSER or unit.kind == REFINERY:
            row[9] = min(unit.contents, 32767)
        if unit.side == SELF:
            row[10], row[11] = int(np.float32(unit.cooldown)), count_orders(unit)
            row[12] = order_ids[first_order(game, unit)] if row[11] else 0
            row[13] = buff_of(unit)
            row[14], row[15] = harvesters(game, unit)
