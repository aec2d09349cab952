"""Turns the polygons of a scenario's ground into cells."""

import numpy as np

from gameagents_sc2.scenario import MAP_SIZE, Scenario


def walkable_cells(scenario: Scenario) -> np.ndarray:
    """[y, x]: whether the cell's centre lies in the area, and in one of the polygons if there are any."""
    y, x = np.indices((MAP_SIZE, MAP_SIZE)) + 0.5
    walkable = np.full(x.shape, not scenario.ground)
    for corners in map(list, scenario.ground):
        # A point is inside if a ray from it crosses an odd number of edges.
        inside = np.zeros_like(walkable)
        for (x0, y0), (x1, y1) in zip(corners, corners[1:] + corners[:1], strict=True):
            if y0 != y1:
                inside ^= ((y0 > y) != (y1 > y)) & (x < x0 + (x1 - x0) * (y - y0) / (y1 - y0))
        walkable |= inside
    (left, right), (bottom, top) = scenario.area.x, scenario.area.y
    return walkable & (left <= x) & (x <= right) & (bottom <= y) & (y <= top)
