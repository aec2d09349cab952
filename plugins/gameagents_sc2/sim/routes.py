"""Finds the way round structures and resources."""

from gameagents_sc2.sim.jit import compiled, inlined
from gameagents_sc2.sim.state import MAP_SIZE, Game, Unit
from gameagents_sc2.sim.terrain import cell_of, clamp, distance_to_box, is_blocked, is_playable, length

_SAMPLE_SPACING = 0.2
_UNSEEN = -1
# Straight steps come first, so that they win ties.
_STEPS = ((1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (1, -1), (-1, 1), (-1, -1))


@inlined
def nearest_aim(unit: Unit) -> tuple[float, float]:
    """The point of the unit's aim that is nearest to it."""
    return (
        clamp(unit.x, unit.aim_x - unit.aim_half_width, unit.aim_x + unit.aim_half_width),
        clamp(unit.y, unit.aim_y - unit.aim_half_height, unit.aim_y + unit.aim_half_height),
    )


@compiled
def plan_route(game: Game, unit: Unit) -> None:
    """Go straight if possible. Else choose the furthest cell in plain view on a shortest path.

    A unit is stuck if it stands at the end of that path and still cannot go straight.
    """
    x, y = nearest_aim(unit)
    unit.detour = not _is_line_clear(game, unit, x, y)
    if not unit.detour:
        return
    end = cell = _search(game, unit)
    while True:
        unit.way_x, unit.way_y = cell % MAP_SIZE + 0.5, cell // MAP_SIZE + 0.5
        before = game.came_from[cell]
        if game.came_from[before] == before or _is_line_clear(game, unit, unit.way_x, unit.way_y):
            break
        cell = before
    unit.stuck = cell == end and length(unit.way_x - unit.x, unit.way_y - unit.y) < _SAMPLE_SPACING


@compiled
def _is_line_clear(game: Game, unit: Unit, x: float, y: float) -> bool:
    """The line is as wide as a third of the unit, which slides round the corners that it grazes."""
    dx, dy = x - unit.x, y - unit.y
    distance = max(length(dx, dy), 1e-9)
    side_x, side_y = -dy / distance * unit.radius / 3, dx / distance * unit.radius / 3
    stop_short = unit.radius if unit.aim_half_width > 0 else 0.0
    for sample in range(1, int((distance - stop_short) / _SAMPLE_SPACING) + 1):
        share = sample * _SAMPLE_SPACING / distance
        x, y = unit.x + share * dx, unit.y + share * dy
        if is_blocked(game, x + side_x, y + side_y) or is_blocked(game, x - side_x, y - side_y):
            return False
    return True


@compiled
def _is_open(game: Game, column: int, row: int) -> bool:
    return is_playable(game, column + 0.5, row + 0.5) and (game.status.blocked[row] >> column) & 1 == 0


@compiled
def _search(game: Game, unit: Unit) -> int:
    """Search breadth first, and give the reachable cell that is nearest to the aim."""
    for cell in range(cell_of(game.rules.bottom) * MAP_SIZE, (cell_of(game.rules.top) + 1) * MAP_SIZE):
        game.came_from[cell] = _UNSEEN
    best = start = cell_of(unit.y) * MAP_SIZE + cell_of(unit.x)
    game.frontier[0] = game.came_from[start] = start
    least, taken, found = 1e9, 0, 1
    while taken < found and least > 0.5:
        cell = game.frontier[taken]
        taken += 1
        column, row = cell % MAP_SIZE, cell // MAP_SIZE
        dx, dy = column + 0.5 - unit.aim_x, row + 0.5 - unit.aim_y
        distance = distance_to_box(dx, dy, unit.aim_half_width, unit.aim_half_height)
        if distance < least:
            best, least = cell, distance
        for right, up in _STEPS:
            neighbour = cell + up * MAP_SIZE + right
            if (
                _is_open(game, column + right, row + up)
                and game.came_from[neighbour] == _UNSEEN
                and (
                    right * up == 0
                    or (_is_open(game, column + right, row) and _is_open(game, column, row + up))
                )
            ):
                game.came_from[neighbour] = cell
                game.frontier[found] = neighbour
                found += 1
    return best
