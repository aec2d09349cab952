"""Describes a simulated game for drawing."""

import math

import numpy as np

from gameagents_sc2.picture import Scene, Sprite
from gameagents_sc2.scenario import CAMERA_WIDTH, Box, Scenario
from gameagents_sc2.sim.abilities import ATTACK, MOVE, PATROL
from gameagents_sc2.sim.players import alliance
from gameagents_sc2.sim.state import MAP_SIZE, NOBODY, PLAYER, Game, Unit
from gameagents_sc2.sim.terrain import is_shown
from gameagents_sc2.sim.unit_pool import supply_used

_FLASH_LOOPS = 6


def cells(rows: np.ndarray) -> np.ndarray:
    """Unpack one of a game's grids to [y, x]."""
    return (rows[:, None] >> np.arange(MAP_SIZE) & 1).astype(np.uint8)


def describe_scene(scenario: Scenario, game: Game) -> Scene:
    status, player, half = game.status, game.status.players[PLAYER], CAMERA_WIDTH / 2
    supply_cap = game.census.forces[PLAYER].supply_cap
    camera = Box(*((centre - half, centre + half) for centre in (player.camera_x, player.camera_y)))
    stock = f"minerals {player.minerals}     supply {supply_used(game, PLAYER)[0]}/{supply_cap}"
    return Scene(
        area=scenario.area,
        sprites=[_sprite(game, unit) for unit in game.units[: status.slots] if is_shown(game, player, unit)],
        title=f"{scenario.name} (simulator)",
        loop=status.loop,
        score=player.score,
        stock=stock if supply_cap else "",
        visibility=cells(player.explored) + cells(player.visible) if scenario.fog else None,
        cliffs=cells(game.rules.cliffs) if scenario.ground else None,
        camera=camera if scenario.movable_camera else None,
    )


def _sprite(game: Game, unit: Unit) -> Sprite:
    kind = game.rules.kinds[unit.kind]
    foe = game.units[unit.foe]
    has_fired = unit.foe != NOBODY and unit.cooldown > kind.period - _FLASH_LOOPS
    return Sprite(
        type_id=kind.type_id,
        alliance=alliance(PLAYER, unit),
        position=(unit.x, unit.y),
        radius=unit.radius,
        facing=math.atan2(unit.facing_y, unit.facing_x),
        health=(unit.health + unit.shield) / (kind.health + kind.shield),
        progress=unit.progress,
        selected=bool(unit.selected_by[PLAYER]),
        carrying=unit.cargo > 0,
        goal=(unit.goal_x, unit.goal_y) if unit.order in (MOVE, PATROL, ATTACK) and not has_fired else None,
        firing_at=(foe.x, foe.y) if has_fired else None,
    )
