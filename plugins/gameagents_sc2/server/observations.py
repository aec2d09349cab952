"""Writes a simulated game as the protocol's Observation."""

import math
from functools import partial
from typing import Any

import numpy as np

from gameagents_sc2.compat import features
from gameagents_sc2.interface import LAYER_TABLES
from gameagents_sc2.scenario import MAP_SIZE
from gameagents_sc2.server.hosting import ONLY_GAME
from gameagents_sc2.server.seat import Seat, tag_of
from gameagents_sc2.sim import kernels, listing
from gameagents_sc2.sim.abilities import ABILITIES, ATTACK, HOLD, IDLE, RETURN
from gameagents_sc2.sim.commands import offered
from gameagents_sc2.sim.geometry import is_inside, to_image
from gameagents_sc2.sim.layers import layer_codes
from gameagents_sc2.sim.players import alliance
from gameagents_sc2.sim.records import Attributes
from gameagents_sc2.sim.rng import list_rank
from gameagents_sc2.sim.scene import cells
from gameagents_sc2.sim.state import FLYING, GEYSER, MINERALS, NOBODY, REFINERY, STRUCTURE, Game, Player, Unit
from gameagents_sc2.sim.terrain import is_shown
from gameagents_sc2.sim.unit_pool import product_of

GROUND_LEVEL = 8.0
_VISIBLE, _NOT_CLOAKED = 1, 3
_CONTROL_GROUPS = 10
# The ground that the real game's tilted camera takes in, fitted to recorded observations: how far it
# reaches above the camera's centre and to each side of it, and how it widens towards the top.
_FRUSTUM_TOP, _FRUSTUM_HALF_WIDTH, _FRUSTUM_WIDENING = 13.0, 11.3, 0.27


def write_image(image: Any, pixels: np.ndarray, bits: int) -> None:
    image.size.y, image.size.x = pixels.shape
    image.bits_per_pixel = bits
    packed = np.packbits(pixels) if bits == 1 else pixels.astype(np.uint8 if bits == 8 else "<i4")
    image.data = packed.tobytes()


def crop_grid(seat: Seat, grid: np.ndarray) -> np.ndarray:
    """The part of a grid [y, x] that raw coordinates span."""
    return grid[slice(*seat.raw_area.y), slice(*seat.raw_area.x)]


def write_observation(seat: Seat, out: Any) -> None:
    game = seat.hosted.read()
    out.game_loop = seat.hosted.loop
    player, vector = game.status.players[seat.owner], np.zeros(len(features.Player), np.int64)
    listing.describe_player(game, player, vector)
    for field in features.Player:
        setattr(out.player_common, field.name, int(vector[field]))
    bits = offered(game, player)
    for index, ability in enumerate(ABILITIES):
        if bits >> index & 1:
            out.abilities.add(ability_id=ability.id, requires_point=ability.needs_point)
    if seat.options.score:
        _write_score(game, player, out.score)
    if seat.options.raw:
        _write_raw(seat, game, player, out.raw_data)
    if seat.has_layers:
        _write_layers(seat, out.feature_layer_data)
        _write_panels(game, player, out.ui_data)


def _own_units(game: Game, player: Player) -> list[Unit]:
    force = game.census.forces[player.id]
    return [game.units[slot] for slot in force.units[: force.unit_count]]


def _write_score(game: Game, player: Player, out: Any) -> None:
    details = out.score_details
    out.score = round(player.score)  # The protocol's score is an integer.
    details.collected_minerals, details.collected_vespene = player.gathered_minerals, player.gathered_gas
    details.spent_minerals = player.spent_minerals
    details.killed_value_units = player.killed_units_value
    details.killed_value_structures = player.killed_structures_value
    for unit in _own_units(game, player):
        cost = game.rules.kinds[unit.kind].cost
        if unit.role != STRUCTURE:
            details.total_value_units += cost
        elif unit.progress >= 1:
            details.total_value_structures += cost


def _write_layers(seat: Seat, out: Any) -> None:
    for name, planes in (("screen", out.renders), ("minimap", out.minimap_renders)):
        layers = list(LAYER_TABLES[name])
        if name == "minimap" and not seat.options.feature_layer.allow_cheating_layers:
            layers = [layer for layer in layers if layer.name != "unit_type"]
        codes = layer_codes([layer.name for layer in layers])
        stack = np.zeros((len(codes), seat.view[name]["height"], seat.view[name]["width"]), np.int16)
        kernels.draw(seat.hosted.world, ONLY_GAME, seat.owner, seat.view, name, codes, stack[None])
        for layer, pixels in zip(layers, stack, strict=True):
            write_image(
                getattr(planes, layer.name),
                pixels,
                1 if layer.scale == 2 else 8 if layer.scale <= 256 else 32,
            )


def is_in_frustum(dx: float, dy: float, radius: float) -> bool:
    """Whether the real game calls a unit at this offset from the camera on screen.

    It does so for some that lie beyond the upper corners of the feature layers.
    """
    return (
        -radius <= dy <= _FRUSTUM_TOP + radius
        and abs(dx) <= _FRUSTUM_HALF_WIDTH + _FRUSTUM_WIDENING * dy + radius
    )


def _write_raw(seat: Seat, game: Game, player: Player, out: Any) -> None:
    status, screen = game.status, Attributes(seat.view["screen"])
    out.player.camera.x, out.player.camera.y = seat.to_raw(player.camera_x, player.camera_y).values()
    visibility = cells(player.explored) + cells(player.visible) if game.rules.fog else 2
    left, right, bottom, top = game.rules.revealed
    y, x = np.indices((MAP_SIZE, MAP_SIZE)) + 0.5
    visibility = visibility * ((left <= x) & (x <= right) & (bottom <= y) & (y <= top))
    write_image(out.map_state.visibility, crop_grid(seat, visibility), 8)
    write_image(out.map_state.creep, crop_grid(seat, np.zeros_like(visibility)), 1)
    # The real game's list comes in another order each time, and a program must not be able to rely on ours.
    for slot in sorted(range(status.slots), key=partial(list_rank, game)):
        unit = game.units[slot]
        if not is_shown(game, player, unit):
            continue
        kind = game.rules.kinds[unit.kind]
        listed = out.units.add(
            display_type=_VISIBLE,
            cloak=_NOT_CLOAKED,
            alliance=alliance(player.id, unit),
            tag=tag_of(unit),
            unit_type=kind.type_id,
            owner=listing.player_id_of(unit),
            pos={**seat.to_raw(unit.x, unit.y), "z": GROUND_LEVEL},
            facing=math.atan2(unit.facing_y, unit.facing_x) % math.tau,
            radius=unit.radius,
            build_progress=unit.progress,
            is_selected=bool(unit.selected_by[player.id]),
            is_on_screen=bool(is_inside(screen, *to_image(player, screen, unit)))
            or is_in_frustum(unit.x - player.camera_x, unit.y - player.camera_y, unit.radius),
            health=unit.health,
            health_max=kind.health,
            shield=unit.shield,
            shield_max=kind.shield,
            energy=unit.energy,
            energy_max=kind.max_energy,
            is_flying=unit.moves == FLYING,
        )
        if unit.role == MINERALS:
            listed.mineral_contents = unit.contents
        elif unit.role == GEYSER or unit.kind == REFINERY:
            listed.vespene_contents = unit.contents
        if unit.owner == player.id:
            _write_private(seat, game, unit, listed)


def _write_private(seat: Seat, game: Game, unit: Unit, out: Any) -> None:
    """What the game tells only about the player's own units."""
    out.weapon_cooldown = unit.cooldown
    out.is_active = listing.count_orders(unit) > 0
    out.assigned_harvesters, out.ideal_harvesters = map(int, listing.harvesters(game, unit))
    if buff := listing.buff_of(unit):
        out.buff_ids.append(buff)
    if unit.foe != NOBODY:
        out.engaged_target_tag = tag_of(game.units[unit.foe])
    if unit.rallies:
        tag = None if unit.rally_target == NOBODY else tag_of(game.units[unit.rally_target])
        out.rally_targets.add(point=seat.to_raw(unit.rally_x, unit.rally_y), tag=tag)
    for progress in _training_progress(game, unit):
        out.orders.add(ability_id=ABILITIES[listing.first_order(game, unit)].id, progress=progress)
    orders = [(unit.order, unit.target, unit.goal_x, unit.goal_y)]
    if unit.order == IDLE:
        orders = [(ATTACK, unit.foe, unit.x, unit.y)] if listing.is_fighting(unit) else []
    orders += [
        (order.order, order.target, order.x, order.y) for order in game.orders[unit.slot][: unit.queued]
    ]
    for ability, target, x, y in orders:
        order = out.orders.add(ability_id=ABILITIES[ability].id)
        if target != NOBODY:
            order.target_unit_tag = tag_of(game.units[target])
        elif ability not in (IDLE, HOLD, RETURN):
            order.target_world_space_pos.x, order.target_world_space_pos.y = seat.to_raw(x, y).values()


def _training_progress(game: Game, unit: Unit) -> list[float]:
    first = unit.timer / game.rules.kinds[product_of(unit)].build_loops
    return [first if place == 0 else 0.0 for place in range(unit.training)]


def _write_panels(game: Game, player: Player, out: Any) -> None:
    for group in range(_CONTROL_GROUPS):
        if members := [unit for unit in _own_units(game, player) if unit.groups >> group & 1]:
            leader = game.rules.kinds[min(members, key=lambda unit: (unit.role, unit.kind)).kind]
            out.groups.add(control_group_index=group, leader_unit_type=leader.type_id, count=len(members))
    selected = [unit for unit in game.units[: game.status.slots] if unit.selected_by[player.id]]
    if len(selected) > 1:
        for unit in selected:
            _write_portrait(game, player, unit, out.multi.units.add())
    elif selected and selected[0].training and selected[0].owner == player.id:
        (unit,) = selected
        _write_portrait(game, player, unit, out.production.unit)
        product, ability = game.rules.kinds[product_of(unit)], ABILITIES[listing.first_order(game, unit)]
        for progress in _training_progress(game, unit):
            out.production.build_queue.add(unit_type=product.type_id, build_progress=progress)
            out.production.production_queue.add(ability_id=ability.id, build_progress=progress)
    elif selected:
        _write_portrait(game, player, selected[0], out.single.unit)


def _write_portrait(game: Game, player: Player, unit: Unit, out: Any) -> None:
    kind = game.rules.kinds[unit.kind]
    out.unit_type, out.player_relative = kind.type_id, alliance(player.id, unit)
    out.shields, out.energy = math.ceil(unit.shield), int(unit.energy)
    out.health, out.max_health = math.ceil(unit.health), math.ceil(kind.health)
    if unit.progress < 1:
        out.build_progress = unit.progress
