"""Draws a game from above, for people. Both back ends describe their game as a `Scene`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from gameagents_sc2 import units
from gameagents_sc2.scenario import LOOPS_PER_SECOND, Box, Position

Colour = tuple[int, int, int]

_WIDTH = 528
_BAR_HEIGHT = 32
_MARGIN = 1.0
_OVERSAMPLING = 2

_BACKGROUND, _GROUND, _GRID, _TEXT = (14, 17, 23), (33, 40, 51), (41, 49, 62), (224, 230, 240)
_SELECTION, _SHOT, _MINERAL, _GAS = (126, 240, 150), (255, 214, 110), (108, 208, 255), (92, 200, 130)
_SIDE_COLOURS = {1: (66, 133, 244), 2: (90, 200, 200), 3: (170, 170, 160), 4: (232, 84, 84)}
_TYPE_COLOURS = {
    units.SCV.id: (150, 176, 224),
    units.BANELING.id: (176, 214, 62),
    units.ROACH.id: (190, 84, 150),
    units.VESPENE_GEYSER.id: _GAS,
}
_STRUCTURES = {
    units.COMMAND_CENTER.id: (units.COMMAND_CENTER, "Command"),
    units.SUPPLY_DEPOT.id: (units.SUPPLY_DEPOT, "Depot"),
    units.REFINERY.id: (units.REFINERY, "Refinery"),
    units.BARRACKS.id: (units.BARRACKS, "Barracks"),
}


@dataclass(frozen=True, kw_only=True)
class Sprite:
    type_id: int
    alliance: int
    position: Position
    radius: float
    facing: float
    health: float
    """From 0 to 1, like `progress`."""
    progress: float
    selected: bool
    carrying: bool = False
    goal: Position | None = None
    firing_at: Position | None = None


@dataclass(frozen=True, kw_only=True)
class Scene:
    area: Box
    sprites: Sequence[Sprite]
    title: str
    loop: int
    score: float
    stock: str = ""
    visibility: np.ndarray | None = None
    """[y, x] for each cell: 0 unexplored, 1 fogged, 2 visible."""
    camera: Box | None = None
    cliffs: np.ndarray | None = None
    """[y, x]: the cells that cannot be walked on."""


def draw_scene(scene: Scene) -> np.ndarray:
    """Give bytes [row, column, RGB]. The size depends on the area alone, and suits video codecs."""
    canvas = _Canvas(scene.area)
    canvas.ground()
    for y, x in np.argwhere(scene.cliffs).tolist() if scene.cliffs is not None else ():
        canvas.pen.rectangle(canvas.corners(Box((x, x + 1), (y, y + 1))), _BACKGROUND)
    if scene.visibility is not None:
        canvas.fog(scene.visibility)
    for sprite in scene.sprites:
        if sprite.goal and sprite.selected:
            canvas.line(sprite.position, sprite.goal, _blend(_GROUND, _SELECTION, 0.3), 0.05)
            canvas.disc(sprite.goal, 0.12, fill=_SELECTION)
    for sprite in sorted(scene.sprites, key=lambda sprite: (sprite.alliance != 3, -sprite.radius)):
        canvas.sprite(sprite)
    for sprite in scene.sprites:
        if sprite.firing_at:
            canvas.line(sprite.position, sprite.firing_at, _SHOT if sprite.alliance == 1 else _GAS, 0.05)
    for sprite in scene.sprites:
        if sprite.health < 1 and sprite.progress >= 1:
            canvas.health_bar(sprite)
    if scene.camera:
        canvas.box(scene.camera, outline=_blend(_GROUND, _TEXT, 0.6))
    canvas.caption(scene)
    return np.array(canvas.image.reduce(_OVERSAMPLING))


def _blend(start: Colour, end: Colour, share: float) -> Colour:
    red, green, blue = (round(a + (b - a) * share) for a, b in zip(start, end, strict=True))
    return red, green, blue


def _around(centre: Position, half_width: float, half_height: float) -> Box:
    x, y = centre
    return Box((x - half_width, x + half_width), (y - half_height, y + half_height))


class _Canvas:
    """Takes world coordinates."""

    def __init__(self, area: Box) -> None:
        self.area = area
        scale = _WIDTH / (area.x[1] - area.x[0] + 2 * _MARGIN)
        height = 16 * math.ceil((_BAR_HEIGHT + scale * (area.y[1] - area.y[0] + 2 * _MARGIN)) / 16)
        self.scale = scale * _OVERSAMPLING
        self.image = Image.new("RGB", (_WIDTH * _OVERSAMPLING, height * _OVERSAMPLING), _BACKGROUND)
        self.pen = ImageDraw.Draw(self.image)

    def pixel(self, x: float, y: float) -> tuple[float, float]:
        row = _BAR_HEIGHT * _OVERSAMPLING + (self.area.y[1] + _MARGIN - y) * self.scale
        return (x - self.area.x[0] + _MARGIN) * self.scale, row

    def corners(self, box: Box) -> tuple[float, float, float, float]:
        return *self.pixel(box.x[0], box.y[1]), *self.pixel(box.x[1], box.y[0])

    def line(self, start: Position, end: Position, colour: Colour, width: float) -> None:
        self.pen.line([self.pixel(*start), self.pixel(*end)], colour, max(1, round(width * self.scale)))

    def disc(
        self, at: Position, radius: float, fill: Colour | None = None, outline: Colour | None = None
    ) -> None:
        self.pen.ellipse(self.corners(_around(at, radius, radius)), fill, outline, width=3)

    def box(self, box: Box, fill: Colour | None = None, outline: Colour | None = None) -> None:
        self.pen.rounded_rectangle(self.corners(box), 0.2 * self.scale, fill, outline, width=3)

    def ground(self) -> None:
        (left, right), (bottom, top) = self.area.x, self.area.y
        self.box(self.area, fill=_GROUND)
        for x in range(math.floor(left) + 2, math.ceil(right), 2):
            self.line((x, bottom), (x, top), _GRID, 0.04)
        for y in range(math.floor(bottom) + 2, math.ceil(top), 2):
            self.line((left, y), (right, y), _GRID, 0.04)

    def fog(self, visibility: np.ndarray) -> None:
        left, top, right, bottom = map(round, self.corners(self.area))
        shade = Image.fromarray(np.array([225, 140, 0], np.uint8)[visibility[::-1]])
        cells = (self.area.x[0], shade.height - self.area.y[1], self.area.x[1], shade.height - self.area.y[0])
        mask = shade.resize((right - left, bottom - top), Image.Resampling.BICUBIC, cells)
        self.image.paste(_BACKGROUND, (left, top, right, bottom), mask)

    def crystal(self, x: float, y: float, size: float) -> None:
        top, bottom = self.pixel(x, y + size), self.pixel(x, y - size)
        self.pen.polygon([top, self.pixel(x - 0.65 * size, y), bottom], _MINERAL)
        self.pen.polygon([top, self.pixel(x + 0.65 * size, y), bottom], _blend(_MINERAL, _GROUND, 0.35))

    def sprite(self, sprite: Sprite) -> None:
        (x, y), radius = sprite.position, sprite.radius
        colour = _TYPE_COLOURS.get(sprite.type_id, _SIDE_COLOURS[sprite.alliance])
        if sprite.type_id in _STRUCTURES:
            self.structure(sprite, colour)
            return
        if sprite.selected:
            self.disc(sprite.position, radius + 0.16, outline=_SELECTION)
        if sprite.type_id == units.MINERAL_SHARD.id:
            self.crystal(x, y, radius)
        elif sprite.type_id == units.MINERAL_FIELD.id:
            for offset, size in ((-0.6, 0.45), (0.6, 0.45), (0, 0.6)):
                self.crystal(x + offset, y, size)
        elif sprite.alliance == 3:
            colour = _SHOT if sprite.type_id == units.BEACON.id else colour
            for share, glow in ((1, 0.12), (2 / 3, 0.3), (0.2, 1)):
                self.disc(sprite.position, radius * share, _blend(_GROUND, colour, glow), colour)
        else:
            self.disc(sprite.position, radius, colour, _blend(colour, _TEXT, 0.5))
            nose = (x + 1.3 * radius * math.cos(sprite.facing), y + 1.3 * radius * math.sin(sprite.facing))
            self.line(sprite.position, nose, _TEXT, 0.1)
            if sprite.carrying:
                self.crystal(*nose, 0.25)

    def structure(self, sprite: Sprite, colour: Colour) -> None:
        kind, label = _STRUCTURES[sprite.type_id]
        body = _around(sprite.position, kind.footprint[0] / 2 - 0.08, kind.footprint[1] / 2 - 0.08)
        self.box(body, _blend(_GROUND, colour, 0.15))
        built = Box(body.x, (body.y[0], body.y[0] + sprite.progress * (body.y[1] - body.y[0])))
        self.pen.rectangle(self.corners(built), _blend(_GROUND, colour, 0.5))
        self.box(body, outline=_SELECTION if sprite.selected else colour)
        font = ImageFont.load_default(0.55 * self.scale)
        self.pen.text(self.pixel(*sprite.position), label, _TEXT, font, anchor="mm")

    def health_bar(self, sprite: Sprite) -> None:
        (x, y), half = sprite.position, max(sprite.radius, 0.45)
        left, y = x - half, y + sprite.radius + 0.3
        self.line((left, y), (x + half, y), _BACKGROUND, 0.12)
        colour = _blend(_SIDE_COLOURS[4], _SELECTION, sprite.health)
        self.line((left, y), (left + 2 * half * sprite.health, y), colour, 0.12)

    def caption(self, scene: Scene) -> None:
        height, inset = _BAR_HEIGHT * _OVERSAMPLING, _MARGIN * self.scale
        self.pen.rectangle((0, 0, self.image.width, height), _BACKGROUND)
        minutes, seconds = divmod(scene.loop // LOOPS_PER_SECOND, 60)
        figures = f"{scene.stock}     {minutes}:{seconds:02}     score {round(scene.score, 2):g}"
        font = ImageFont.load_default(12 * _OVERSAMPLING)
        self.pen.text((inset, 0.7 * height), scene.title, _blend(_GROUND, _TEXT, 0.7), font, anchor="lm")
        self.pen.text((self.image.width - inset, 0.7 * height), figures, _TEXT, font, anchor="rm")
