"""Finds room for a unit, as the real game does for those that a map makes on one point."""

from gameagents_sc2.sim.jit import compiled, inlined
from gameagents_sc2.sim.state import PICKUP, WALKING, WORKER, Game, Unit
from gameagents_sc2.sim.terrain import clamp, collides, is_box_free, is_playable

# By how much two units may overlap. In replays of the real game, marines stand as near as 0.6885.
OVERLAP = 0.0615
# Overlaps this much too deep are left alone, so that a crowd comes to rest.
SLACK = 0.01
_RINGS = 40
_FINEST_GRID = 0.25


@compiled
def settle(game: Game, unit: Unit, x: float, y: float) -> None:
    """Put a unit on the first free spot of a square grid around a point, ring by ring.

    A ring goes from the middles of its sides to its corners, and each kind of spot is tried on all four
    sides, anticlockwise. That is the order of the births in replays of the real game.
    """
    rules = game.rules
    margin = 0.0 if unit.role == PICKUP else unit.radius
    unit.x = x = clamp(x, rules.left + margin, rules.right - margin)
    unit.y = y = clamp(y, rules.bottom + margin, rules.top - margin)
    if _is_free(game, unit, x, y, margin):
        return
    step = max(2 * unit.radius, _FINEST_GRID)
    for ring in range(1, _RINGS):
        for spot in range(2 * ring):
            # The four nearest spots are as close as the unit can stand.
            out, aside = ring * step - OVERLAP * (ring == 1 and spot == 0), (spot + 1) // 2 * step
            dx, dy = (aside, -out) if spot == 0 or spot % 2 else (out, -aside)
            for _ in range(4):
                if _is_free(game, unit, x + dx, y + dy, margin):
                    unit.x, unit.y = x + dx, y + dy
                    return
                dx, dy = -dy, dx


@compiled
def _is_free(game: Game, unit: Unit, x: float, y: float, margin: float) -> bool:
    has_room = is_box_free(game, x, y, margin, margin) if unit.moves == WALKING else is_playable(game, x, y)
    return has_room and not _is_crowded(game, unit, x, y)


@inlined
def _is_crowded(game: Game, unit: Unit, x: float, y: float) -> bool:
    """Pickups make way only for each other, and so do mobile units."""
    # Newest first: a new unit most often finds its place taken by those that came just before it.
    for slot in range(game.status.slots - 1, -1, -1):
        other = game.units[slot]
        rivals = (
            other.role == PICKUP if unit.role == PICKUP else other.role <= WORKER and collides(unit, other)
        )
        overlaps = (other.x - x) ** 2 + (other.y - y) ** 2 < (
            other.radius + unit.radius - OVERLAP
        ) ** 2 - 1e-9
        if overlaps and rivals and other.alive and slot != unit.slot:
            return True
    return False
