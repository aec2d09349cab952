"""Takes a walker round the units that will not make room, at full speed."""

import math

from gameagents_sc2.sim.jit import compiled, inlined
from gameagents_sc2.sim.placement import OVERLAP, SLACK
from gameagents_sc2.sim.state import NOBODY, Game, Unit
from gameagents_sc2.sim.terrain import collides, length

# Looking further fits SMAC's replays slightly better, but makes roaches too strong for DefeatRoaches'.
_LOOK_AHEAD = 0.3
_MAX_DODGED = 8
# Headings are rated by the cosine of their angle to the straight way.
_WORST_HEADING = -0.9
# A unit keeps to one side for a while, or it would stall in the notch between two others.
_SAME_SIDE_BONUS, _SAME_SIDE_LOOPS = 0.65, 8


@inlined
def steer(game: Game, unit: Unit, x: float, y: float, distance: float) -> tuple[float, float]:
    """The heading to take towards an aim at `distance` in the direction (x, y)."""
    unit.dodging = unit.dodging and _first_in_the_way(game, unit, x, y, distance) != NOBODY
    return _way_round(game, unit, x, y, distance) if unit.dodging else (x, y)


@compiled
def _first_in_the_way(game: Game, unit: Unit, x: float, y: float, distance: float) -> int:
    first, least = NOBODY, min(distance, _LOOK_AHEAD)
    for index in range(game.standing_count):
        other = game.units[game.standing[index]]
        dx, dy, reach = other.x - unit.x, other.y - unit.y, unit.radius + other.radius - OVERLAP - SLACK
        ahead, aside = dx * x + dy * y, dx * y - dy * x
        if (ahead > 1e-6) & (ahead < least + reach) & (abs(aside) < reach - 1e-6):
            meeting = ahead - math.sqrt(reach * reach - aside * aside)
            blocks = (other.planted or other.owner != unit.owner) and collides(unit, other)
            if blocks and meeting < least and other.slot != unit.foe and other.slot != unit.target:
                first, least = other.slot, meeting
    return first


@compiled
def _way_round(game: Game, unit: Unit, x: float, y: float, distance: float) -> tuple[float, float]:
    """On each side, turn from tangent to tangent until the way is free. Take the smaller turn."""
    best_x, best_y, best_side, best = x, y, 0, _WORST_HEADING
    for side in (1, -1):
        free_x, free_y = x, y
        for _ in range(_MAX_DODGED):
            slot = _first_in_the_way(game, unit, free_x, free_y, distance)
            if slot == NOBODY:
                merit = free_x * x + free_y * y
                merit += _SAME_SIDE_BONUS * (unit.swerve_loops > 0 and side == unit.swerve_side)
                if merit > best:
                    best_x, best_y, best_side, best = free_x, free_y, side, merit
                break
            other = game.units[slot]
            dx, dy = other.x - unit.x, other.y - unit.y
            apart = length(dx, dy)
            sine = min((unit.radius + other.radius - OVERLAP) / apart, 1.0)
            cosine = math.sqrt(1 - sine * sine)
            free_x, free_y = (
                (dx * cosine - side * dy * sine) / apart,
                (dy * cosine + side * dx * sine) / apart,
            )
    if best_side:
        unit.swerve_side, unit.swerve_loops = best_side, _SAME_SIDE_LOOPS
    return best_x, best_y
