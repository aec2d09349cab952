"""Writes what does not change in a game: the map, the unit types and the abilities."""

from typing import Any

import numpy as np

from gameagents_sc2.scenario import LOOPS_PER_SECOND
from gameagents_sc2.server.observations import crop_grid, write_image
from gameagents_sc2.server.seat import Seat
from gameagents_sc2.sim.abilities import ABILITIES
from gameagents_sc2.sim.rules import unit_types
from gameagents_sc2.sim.scene import cells

_GROUND_HEIGHT = 191  # Ground at height 8, on the grid's scale from -16 to 16.


def write_map(seat: Seat, out: Any) -> None:
    """`out` is a StartRaw."""
    blocked = cells(seat.hosted.read().status.blocked)
    playable = np.zeros_like(blocked)
    area = seat.playable_cells
    playable[slice(*area.y), slice(*area.x)] = 1
    out.map_size.y, out.map_size.x = crop_grid(seat, playable).shape
    write_image(out.pathing_grid, crop_grid(seat, playable & ~blocked), 1)
    write_image(out.placement_grid, crop_grid(seat, playable), 1)
    write_image(out.terrain_height, crop_grid(seat, np.full_like(playable, _GROUND_HEIGHT)), 8)
    for corner, x, y in zip((out.playable_area.p0, out.playable_area.p1), area.x, area.y, strict=True):
        corner.x, corner.y = map(int, seat.to_raw(x, y).values())


def write_catalog(seat: Seat, out: Any) -> None:
    """`out` is a ResponseData."""
    for ability in ABILITIES:
        name = ability.name.replace("_", " ").capitalize()
        for game_id in {ability.id, ability.general_id}:
            out.abilities.add(
                ability_id=game_id,
                link_name=name,
                button_name=name,
                friendly_name=name,
                available=True,
                target="PointOrUnit" if ability.needs_point else "None",
                remaps_to_ability_id=None if game_id == ability.general_id else ability.general_id,
            )
    for unit in unit_types(seat.hosted.scenario):
        attributes = {"Light": unit.light, "Armored": unit.armoured, "Biological": unit.biological}
        attributes["Structure"] = unit.role == "structure"
        described = out.units.add(
            unit_id=unit.id,
            name=unit.name,
            available=True,
            mineral_cost=unit.cost,
            food_required=unit.supply_used,
            food_provided=unit.supply_given,
            build_time=unit.build_time * LOOPS_PER_SECOND,
            has_minerals=unit.role == "minerals",
            has_vespene=unit.role == "geyser",
            sight_range=unit.sight,
            movement_speed=unit.speed,
            armor=unit.armour,
            attributes=[name for name, has in attributes.items() if has],
        )
        if weapon := unit.weapon:
            described.weapons.add(
                type="Any" if weapon.hits_air else "Ground",
                damage=weapon.damage,
                attacks=weapon.hits,
                range=weapon.range,
                speed=weapon.period,
            )
