"""Writes a simulated game as the protocol's Observation."""

import math
from typing import Any

import numpy as np

from gameagents_sc2.compat import features
from gameagents_sc2.interface import LAYER_TABLES
from gameagents_sc2.server.table import ONLY_GAME, Table, tag_of
from gameagents_sc2.sim import kernels, listing
from gameagents_sc2.sim.abilities import ABILITIES, HOLD, IDLE, RETURN
from gameagents_sc2.sim.commands import offered
from gameagents_sc2.sim.geometry import is_inside, to_image
from gameagents_sc2.sim.layers import layer_codes
from gameagents_sc2.sim.records import Attributes
from gameagents_sc2.sim.roster import product_of
from gameagents_sc2.sim.scene import cells
from gameagents_sc2.sim.state import GEYSER, MINERALS, NOBODY, REFINERY, SELF, STRUCTURE, WORKER, Game, Unit
from gameagents_sc2.sim.terrain import is_shown

GROUND_LEVEL = 8.0
_VISIBLE, _NOT_CLOAKED = 1, 3
_CONTROL_GROUPS = 10


def write_image(image: Any, pixels: np.ndarray, bits: int) -> None:
    image.size.y, image.size.x = pixels.shape
    image.bits_per_pixel = bits
    packed = np.packbits(pixels) if bits == 1 else pixels.astype(np.uint8 if bits == 8 else "<i4")
    image.data = packed.tobytes()


def crop_grid(table: Table, grid: np.ndarray) -> np.ndarray:
    """The part of a grid [y, x] that raw coordinates span."""
    return grid[slice(*table.raw_area.y), slice(*table.raw_area.x)]


def write_observation(table: Table, out: Any) -> None:
    game = table.read()
    out.game_loop = game.status.loop
    player = np.zeros(len(features.Player), np.int64)
    listing.describe_player(game, player)
    for field in features.Player:
        setattr(out.player_common, field.name, int(player[field]))
    bits = offered(game)
    for index, ability in enumerate(ABILITIES):
        if bits >> index & 1:
            out.abilities.add(ability_id=ability.id, requires_point=ability.needs_point)
    if table.options.score:
        _write_score(game, out.score)
    if table.options.raw:
        _write_raw(table, game, out.raw_data)
    if table.has_layers:
        _write_layers(table, out.feature_layer_data)
        _write_panels(game, out.ui_data)


def _own_units(game: Game) -> list[Unit]:
    return [game.units[slot] for slot in game.census.own[: game.census.own_count]]


def _write_score(game: Game, out: Any) -> None:
    status, details = game.status, out.score_details
    out.score = status.score
    details.collected_minerals, details.collected_vespene = status.gathered_minerals, status.gathered_gas
    details.spent_minerals = status.spent_minerals
    details.killed_value_units = status.killed_units_value
    details.killed_value_structures = status.killed_structures_value
    for unit in _own_units(game):
        cost = game.rules.kinds[unit.kind].cost
        if unit.role != STRUCTURE:
            details.total_value_units += cost
        elif unit.progress >= 1:
            details.total_value_structures += cost


def _write_layers(table: Table, out: Any) -> None:
    for name, planes in (("screen", out.renders), ("minimap", out.minimap_renders)):
        layers = list(LAYER_TABLES[name])
        if name == "minimap" and not table.options.feature_layer.allow_cheating_layers:
            layers = [layer for layer in layers if layer.name != "unit_type"]
        codes = layer_codes([layer.name for layer in layers])
        stack = np.zeros((len(codes), table.view[name]["height"], table.view[name]["width"]), np.int16)
        kernels.draw(table.world, ONLY_GAME, table.view, name, codes, stack[None])
        for layer, pixels in zip(layers, stack, strict=True):
            write_image(
                getattr(planes, layer.name),
                pixels,
                1 if layer.scale == 2 else 8 if layer.scale <= 256 else 32,
            )


def _write_raw(table: Table, game: Game, out: Any) -> None:
    status, screen = game.status, Attributes(table.view["screen"])
    out.player.camera.x, out.player.camera.y = table.to_raw(status.camera_x, status.camera_y).values()
    visibility = cells(status.explored) + cells(status.visible)
    if not game.rules.fog:
        visibility[:] = 0
        visibility[slice(*table.playable_cells.y), slice(*table.playable_cells.x)] = 2
    write_image(out.map_state.visibility, crop_grid(table, visibility), 8)
    write_image(out.map_state.creep, crop_grid(table, np.zeros_like(visibility)), 1)
    for unit in game.units[: status.slots]:
        if not is_shown(game, unit):
            continue
        kind = game.rules.kinds[unit.kind]
        listed = out.units.add(
            display_type=_VISIBLE,
            cloak=_NOT_CLOAKED,
            alliance=unit.side,
            tag=tag_of(unit),
            unit_type=kind.type_id,
            owner=listing.owner_of(unit),
            pos={**table.to_raw(unit.x, unit.y), "z": GROUND_LEVEL},
            facing=math.atan2(unit.facing_y, unit.facing_x) % math.tau,
            radius=unit.radius,
            build_progress=unit.progress,
            is_selected=unit.selected,
            is_on_screen=bool(is_inside(screen, *to_image(game, screen, unit))),
            health=unit.health,
            health_max=kind.health,
        )
        if unit.role == MINERALS:
            listed.mineral_contents = unit.contents
        elif unit.role == GEYSER or unit.kind == REFINERY:
            listed.vespene_contents = unit.contents
        if unit.side == SELF:
            _write_private(table, game, unit, listed)


def _write_private(table: Table, game: Game, unit: Unit, out: Any) -> None:
    """What the game tells only about the player's own units."""
    out.weapon_cooldown = unit.cooldown
    out.is_active = listing.count_orders(unit) > 0
    out.assigned_harvesters, out.ideal_harvesters = map(int, listing.harvesters(game, unit))
    if buff := listing.buff_of(unit):
        out.buff_ids.append(buff)
    if unit.foe != NOBODY:
        out.engaged_target_tag = tag_of(game.units[unit.foe])
    if unit.rallies:
        tag = None if unit.target == NOBODY else tag_of(game.units[unit.target])
        out.rally_targets.add(point=table.to_raw(unit.goal_x, unit.goal_y), tag=tag)
    for progress in _training_progress(game, unit):
        out.orders.add(ability_id=ABILITIES[listing.first_order(game, unit)].id, progress=progress)
    if unit.role > WORKER:
        return
    orders = [] if unit.order == IDLE else [(unit.order, unit.target, unit.goal_x, unit.goal_y)]
    orders += [
        (order.order, order.target, order.x, order.y) for order in game.orders[unit.slot][: unit.queued]
    ]
    for ability, target, x, y in orders:
        order = out.orders.add(ability_id=ABILITIES[ability].id)
        if target != NOBODY:
            order.target_unit_tag = tag_of(game.units[target])
        elif ability not in (IDLE, HOLD, RETURN):
            order.target_world_space_pos.x, order.target_world_space_pos.y = table.to_raw(x, y).values()


def _training_progress(game: Game, unit: Unit) -> list[float]:
    first = unit.timer / game.rules.kinds[product_of(unit)].build_loops
    return [first if place == 0 else 0.0 for place in range(unit.training)]


def _write_panels(game: Game, out: Any) -> None:
    for group in range(_CONTROL_GROUPS):
        if members := [unit for unit in _own_units(game) if unit.groups >> group & 1]:
            leader = game.rules.kinds[min(members, key=lambda unit: (unit.role, unit.kind)).kind]
            out.groups.add(control_group_index=group, leader_unit_type=leader.type_id, count=len(members))
    selected = [unit for unit in game.units[: game.status.slots] if unit.selected]
    if len(selected) > 1:
        for unit in selected:
            _write_portrait(game, unit, out.multi.units.add())
    elif selected and selected[0].training:
        (unit,) = selected
        _write_portrait(game, unit, out.production.unit)
        product, ability = game.rules.kinds[product_of(unit)], ABILITIES[listing.first_order(game, unit)]
        for progress in _training_progress(game, unit):
            out.production.build_queue.add(unit_type=product.type_id, build_progress=progress)
            out.production.production_queue.add(ability_id=ability.id, build_progress=progress)
    elif selected:
        _write_portrait(game, selected[0], out.single.unit)


def _write_portrait(game: Game, unit: Unit, out: Any) -> None:
    kind = game.rules.kinds[unit.kind]
    out.unit_type, out.player_relative = kind.type_id, unit.side
    out.health, out.max_health = math.ceil(unit.health), math.ceil(kind.health)
    if unit.progress < 1:
        out.build_progress = unit.progress
