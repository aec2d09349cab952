"""One player's place in a hosted game, with the interface that this player asked for."""

import math
from typing import Any

from gameagents_sc2.scenario import CAMERA_WIDTH, Box
from gameagents_sc2.server.hosting import HostedGame, NotSimulated
from gameagents_sc2.sim.geometry import make_view
from gameagents_sc2.sim.state import Unit

_LARGEST_RESOLUTION = 4096
_NOMINAL_RESOLUTION = (64, 64)


def tag_of(unit: Unit) -> int:
    """Large, as in the game: pysc2 takes small numbers for positions in its unit list."""
    return 1 << 32 | unit.slot << 18 | unit.serial % (1 << 18)


class Seat:
    def __init__(self, hosted: HostedGame, owner: int, options: Any) -> None:
        if options.HasField("render"):
            raise NotSimulated("RGB pictures; ask for feature layers or raw units")
        self.hosted = hosted
        self.owner = owner
        self.options = options
        self.has_layers = options.HasField("feature_layer")
        (left, right), (bottom, top) = hosted.scenario.area.x, hosted.scenario.area.y
        whole = Box((0, hosted.scenario.side), (0, hosted.scenario.side))
        self.playable_cells = Box((math.floor(left), math.ceil(right)), (math.floor(bottom), math.ceil(top)))
        self.raw_area = self.playable_cells if options.raw_crop_to_playable_area else whole
        layers = options.feature_layer
        sizes = [
            (size.x, size.y) if self.has_layers else _NOMINAL_RESOLUTION
            for size in (layers.resolution, layers.minimap_resolution)
        ]
        camera_width = layers.width or CAMERA_WIDTH
        if not (
            all(0 < side <= _LARGEST_RESOLUTION for size in sizes for side in size) and camera_width >= 1
        ):
            raise NotSimulated(f"resolutions outside 1 to {_LARGEST_RESOLUTION}, or a camera narrower than 1")
        minimap_area = self.playable_cells if layers.crop_to_playable_area else whole
        self.view = make_view(sizes[0], sizes[1], camera_width, minimap_area)

    def to_raw(self, x: float, y: float) -> dict[str, float]:
        return {"x": x - self.raw_area.x[0], "y": y - self.raw_area.y[0]}

    def from_raw(self, point: Any) -> tuple[float, float]:
        return float(point.x + self.raw_area.x[0]), float(point.y + self.raw_area.y[0])
