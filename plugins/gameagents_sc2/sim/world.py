"""The memory of a batch of games: made, seeded, saved and restored."""

from typing import Any

import numpy as np

from gameagents.errors import InputError
from gameagents_sc2.scenario import Scenario
from gameagents_sc2.sim import kernels, state
from gameagents_sc2.sim.abilities import BUILD_BARRACKS, HEAL
from gameagents_sc2.sim.rules import pack_rules


def make_world(scenario: Scenario, size: int) -> np.ndarray:
    world = np.zeros(size, state.GAME)
    world["rules"] = pack_rules(scenario)
    return world


def seed_world(world: np.ndarray, games: np.ndarray, seeds: np.ndarray) -> None:
    """Only 32 bits of a seed count, because the protocol carries no more."""
    world["status"]["random"][games] = seeds & np.uint64(2**32 - 1)


def start_episodes(world: np.ndarray, games: np.ndarray) -> None:
    kernels.reset(world, games)
    if world["rules"]["respawns"][0]:
        kernels.advance(world, games, 1)


def save_world(world: np.ndarray) -> dict[str, np.ndarray]:
    """Give one array for each field. What is not in use is cut off or zeroed, so equal games save alike."""
    status = world["status"].copy()
    status["missiles"][np.arange(state.MAX_MISSILES) >= status["missile_count"][:, None]] = 0
    slots = status["slots"].max()
    units = world["units"][:, :slots].copy()
    units[np.arange(slots) >= status["slots"][:, None]] = 0
    places = units["queued"].max(initial=0)
    orders = world["orders"][:, :slots, :places].copy()
    orders[np.arange(places) >= units["queued"][..., None]] = 0
    leaves = [*_leaves("status", status), *_leaves("units", units), *_leaves("orders", orders)]
    saved = {name: values.copy() for name, values in leaves}
    saved["status.random"] = saved["status.random"].view(np.int64)
    return saved


def restore_world(world: np.ndarray, saved: dict[str, Any]) -> None:
    restored = np.zeros(len(world), state.GAME)
    restored["rules"] = world["rules"]
    for part in ("status", "units", "orders"):
        for name, values in _leaves(part, restored[part]):
            given = np.asarray(saved.get(name))
            fits = given.ndim == values.ndim and len(given) == len(values)
            if not fits or any(size > room for size, room in zip(given.shape, values.shape, strict=True)):
                raise InputError(f"the saved state does not fit these {len(world)} games: see its {name!r}")
            values[tuple(map(slice, given.shape))] = given
    _check_references(restored)
    world[:] = restored
    kernels.recount(world)


def _leaves(name: str, records: np.ndarray) -> list[tuple[str, np.ndarray]]:
    if records.dtype.names is None:
        return [(name, records)]
    return [leaf for field in records.dtype.names for leaf in _leaves(f"{name}.{field}", records[field])]


def _check_references(world: np.ndarray) -> None:
    """The engine checks no index, so a damaged state must not reach it."""
    status, units, orders, rules = world["status"], world["units"], world["orders"], world["rules"][0]
    missiles = status["missiles"]
    references = [units[name] for name in ("target", "foe", "provoker", "source", "occupant", "rally_target")]
    references += [
        orders["target"],
        missiles["target"],
        missiles["shooter"],
        status["players"]["failed_unit"],
    ]
    mobile = units[units["alive"] & (units["role"] <= state.WORKER)]
    ranges = [
        *((slots, state.NOBODY, state.MAX_UNITS - 1) for slots in references),
        *((codes, 0, BUILD_BARRACKS) for codes in (units["order"], orders["order"])),
        (units["slot"], 0, state.MAX_UNITS - 1),
        *((kinds, 0, state.MAX_KINDS - 1) for kinds in (units["kind"], missiles["kind"])),
        *(
            (owners, 0, state.OWNERS - 1)
            for owners in (units["taker"], missiles["owner"], status["players"]["id"])
        ),
        (units["owner"], units["alive"] & (units["role"] <= state.STRUCTURE), state.OWNERS - 1),
        (units["target"][units["order"] == HEAL], 0, state.MAX_UNITS - 1),
        (units["queued"], 0, state.MAX_QUEUED_ORDERS),
        (units["radius"], 0, state.MAP_SIZE),
        (mobile["x"], rules["left"], rules["right"]),
        (mobile["y"], rules["bottom"], rules["top"]),
        (status["slots"], 0, state.MAX_UNITS),
        (status["missile_count"], 0, state.MAX_MISSILES),
    ]
    if not all(((low <= values) & (values <= high)).all() for values, low, high in ranges):
        raise InputError("the saved state is damaged, or belongs to another map")
