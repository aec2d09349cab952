"""Draws a scene: the game on the left, and what the policy thinks on the right."""

import colorsys
from collections import deque
from functools import cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from gameagents.components import labelled
from gameagents.replays.scenes import Scene
from gameagents.replays.sketch import BLANK, sketch, sketch_entry
from gameagents.specs import Image as ImageEntry
from gameagents.specs import Layers, Point
from gameagents.storage.replay_file import Header, Steps

_PAPER, _INK, _FAINT, _TRACK = (14, 16, 24), (232, 235, 244), (140, 148, 170), (40, 45, 62)
_ACCENT, _BAR = (255, 186, 73), (96, 140, 220)
_HEAT = np.array([(120, 40, 140), (230, 70, 90), (255, 170, 60), (255, 250, 210)])
_MARGIN, _TOP, _BOTTOM = 16, 46, 38
_GAME_HEIGHT, _MAX_GAME_WIDTH, _PANEL_WIDTH, _HEAT_SIDE = 384, 640, 224, 176
_TOP_ACTIONS, _VALUE_HISTORY = 4, 80
_MAX_ROLES, _ROLE_HEIGHT, _BADGE_WIDTH, _TIMELINE_CELLS = 4, 26, 84, 1024
_GOLDEN_TURN = 0.382  # of the colour circle, which keeps any few numbers in a row far apart


@cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)


class Painter:
    """All the frames of one replay have the size of its first."""

    def __init__(self, header: Header, player: str) -> None:
        self._header, self._player = header, player
        self._values: deque[float] = deque(maxlen=_VALUE_HISTORY)
        self._game_size: tuple[int, int] | None = None
        self._latest: Steps | None = None
        self._timelines: dict[str, Image.Image] | None = None
        self._cells_filled = 0

    def paint(self, scene: Scene) -> Image.Image:
        picture = scene.picture()
        game = Image.fromarray(sketch(scene.observation, scene.interface) if picture is None else picture)
        step = self._latest = scene.step or self._latest
        has_panel = step is not None and bool(step.opinion)
        self._game_size = self._game_size or _fitted(game.size, (_MAX_GAME_WIDTH, _GAME_HEIGHT))
        game_width, game_height = self._game_size
        has_heat = any(isinstance(head, Point) for head in scene.interface.action.heads.values())
        body = max(game_height, (_GAME_HEIGHT if has_heat else 220) * has_panel)
        width = max(game_width + (_PANEL_WIDTH + _MARGIN) * has_panel, 384) + 2 * _MARGIN
        if self._timelines is None:
            names = sorted(step.roles if step else ())[:_MAX_ROLES]
            self._timelines = {name: Image.new("RGB", (_TIMELINE_CELLS, 1), _TRACK) for name in names}
        # Video codecs want even sides.
        height = _TOP + body + body % 2 + _ROLE_HEIGHT * len(self._timelines) + _BOTTOM
        self._frame = Image.new("RGB", (width + width % 2, height), _PAPER)
        self._pen = ImageDraw.Draw(self._frame)
        self._frame.paste(_scaled(game, self._game_size), (_MARGIN, _TOP + (body - game_height) // 2))
        self._captions(scene)
        if step is not None:
            self._roles(self._timelines, scene.number, step, _TOP + body + 10)
        if step is not None and has_panel:
            left, top = game_width + 2 * _MARGIN, _TOP
            top = self._heat_map(scene, step, left, top)
            top = self._top_actions(scene, step, left, top)
            self._value(step, scene.step is not None, left, top, _TOP + body)
        return self._frame

    def _text(
        self,
        place: tuple[float, float],
        text: str,
        size: int,
        colour: tuple[int, ...],
        room: float,
        anchor: str = "la",
    ) -> None:
        text = " ".join(text[:200].split())
        while len(text) > 4 and self._pen.textlength(text, _font(size)) > room:
            text = f"{text[:-4]}..."
        self._pen.text(place, text, colour, _font(size), anchor)

    def _captions(self, scene: Scene) -> None:
        header, (width, height) = self._header, self._frame.size
        right, room = width - _MARGIN, width - 2 * _MARGIN
        score = f"score {scene.score:,.7g}"
        self._text((right, 12), score, 18, _ACCENT, room, "ra")
        # The label of the back end stays whole, however long the name is.
        title_room = room - self._pen.textlength(score, _font(18)) - 12
        self._text((_MARGIN, 12), header.game, 18, _INK, title_room)
        backend = labelled("", header.backend).strip(" ()")
        position = f"{backend + '  |  ' if backend else ''}step {scene.number:,} of {header.steps:,}"
        self._text((right, height - 26), position, 13, _FAINT, room, "ra")
        if scene.step is None:
            doing = {"terminated": "game over", "truncated": "time is up"}.get(header.ending, "stopped")
        else:
            doing = "?" if scene.step.skipped[0] else scene.interface.action.describe(scene.step.actions, 0)
        room -= round(self._pen.textlength(position, _font(13))) + 12
        self._text((_MARGIN, height - 26), f"{self._player}: {doing}", 13, _INK, room)
        self._pen.rectangle((0, height - 3, width * scene.number / header.steps, height), _BAR)

    def _roles(self, timelines: dict[str, Image.Image], number: int, step: Steps, top: int) -> None:
        """For each, a badge, and beside it the colours that the badge has had so far."""
        cells = min(_TIMELINE_CELLS, (number + 1) * _TIMELINE_CELLS // self._header.steps)
        left = _MARGIN + _BADGE_WIDTH + 8
        for name, timeline in timelines.items():
            if name in step.roles:
                role = int(step.roles[name][0])
                colour = _role_colour(role)
                timeline.paste(colour, (self._cells_filled, 0, cells, 1))
                self._pen.rounded_rectangle((_MARGIN, top, _MARGIN + _BADGE_WIDTH, top + 19), 4, colour)
                middle = _MARGIN + _BADGE_WIDTH / 2, top + 10
                self._text(middle, f"{name} {role}", 14, _PAPER, _BADGE_WIDTH - 4, "mm")
            size = self._frame.width - _MARGIN - left, 10
            self._frame.paste(timeline.resize(size, Image.Resampling.NEAREST), (left, top + 5))
            top += _ROLE_HEIGHT
        self._cells_filled = cells

    def _heat_map(self, scene: Scene, step: Steps, left: int, top: int) -> int:
        interface = scene.interface
        points = {
            name: head
            for name, head in interface.action.heads.items()
            if isinstance(head, Point) and getattr(step.opinion.get(f"head/{name}"), "size", 0) == head.size
        }
        if not points:
            return top
        used = [name for name in points if interface.in_use(name, step.actions)[0] and not step.skipped[0]]
        name = (used or list(points))[0]
        head, entry = points[name], interface.observation.get(str(points[name].over))
        ground = np.full((head.height, head.width, 3), BLANK, float)
        if isinstance(entry, Layers | ImageEntry) and (entry.height, entry.width) == ground.shape[:2]:
            ground += 0.35 * (sketch_entry(entry, step.observation[str(head.over)][0]) - ground)
        heat = np.sqrt(step.opinion[f"head/{name}"].reshape(head.height, head.width) / 255)
        colours = np.stack([np.interp(heat, np.linspace(0, 1, len(_HEAT)), part) for part in _HEAT.T], -1)
        blended = ground + np.minimum(1.5 * heat, 0.95)[..., None] * (colours - ground)
        size = _fitted((head.width, head.height), (_PANEL_WIDTH, _HEAT_SIDE))
        self._text((left, top - 2), f"where it points: {name}", 12, _FAINT, _PANEL_WIDTH)
        self._frame.paste(_scaled(Image.fromarray(blended.astype(np.uint8)), size), (left, top + 16))
        if used:
            row, column = divmod(int(step.actions[name][0]), head.width)
            x = left + (column + 0.5) * size[0] / head.width
            y = top + 16 + (row + 0.5) * size[1] / head.height
            self._pen.ellipse((x - 6, y - 6, x + 6, y + 6), outline=_INK)
        return top + size[1] + 26

    def _top_actions(self, scene: Scene, step: Steps, left: int, top: int) -> int:
        name, head = next(iter(scene.interface.action.heads.items()))
        chances = step.opinion.get(f"head/{name}", np.zeros(0)).ravel().astype(float)
        if isinstance(head, Point) or len(chances) != head.size:
            return top
        labels = scene.interface.action.labels(name)
        self._text((left, top - 2), "top actions", 12, _FAINT, _PANEL_WIDTH)
        # In the game's order, so that the bars do not jump about.
        for choice in np.sort(np.argsort(-chances, kind="stable")[:_TOP_ACTIONS]):
            top += 20
            taken = choice == step.actions[name][0] and not step.skipped[0]
            self._pen.rectangle((left + 112, top, left + 182, top + 10), _TRACK)
            if chances[choice] >= 0.01:
                end = left + 112 + 70 * min(chances[choice], 1)
                self._pen.rectangle((left + 112, top, end, top + 10), _ACCENT if taken else _BAR)
            ink = _INK if taken else _FAINT
            self._text((left, top - 3), labels[choice] if labels else f"action {choice}", 13, ink, 108)
            self._text((left + _PANEL_WIDTH, top - 3), f"{chances[choice]:.0%}", 13, ink, 44, "ra")
        return top + 26

    def _value(self, step: Steps, is_new: bool, left: int, top: int, bottom: int) -> None:
        if "value" not in step.opinion or not np.isfinite(value := float(step.opinion["value"].flat[0])):
            return
        self._values.extend([value] if is_new else [])
        self._text((left, top - 2), "value", 12, _FAINT, _PANEL_WIDTH)
        self._text((left + _PANEL_WIDTH, top - 3), f"{value:,.2f}", 13, _INK, 150, "ra")
        top, bottom = top + 18, min(bottom, top + 130) - 1
        self._pen.rectangle((left, top, left + _PANEL_WIDTH, bottom), BLANK)
        low, high = min(self._values), max(self._values)
        heights = (np.array(self._values) - low) / (high - low or 1)
        xs = left + 4 + np.arange(len(heights)) * (_PANEL_WIDTH - 8) / _VALUE_HISTORY
        line = list(zip(xs, bottom - 5 - heights * (bottom - top - 10), strict=True))
        self._pen.line(line, _ACCENT, 2, "curve")


def _role_colour(role: int) -> tuple[int, ...]:
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb(role * _GOLDEN_TURN % 1, 0.55, 0.95))


def _fitted(size: tuple[int, int], room: tuple[int, int]) -> tuple[int, int]:
    """As large as fits; by a whole factor where that wastes little, which keeps pixels even."""
    scale = min(room[0] / size[0], room[1] / size[1])
    scale = int(scale) if int(scale) >= 0.7 * scale else scale
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def _scaled(image: Image.Image, size: tuple[int, int]) -> Image.Image:
    is_enlarged = size[0] >= 2 * image.width
    return image.resize(size, Image.Resampling.NEAREST if is_enlarged else Image.Resampling.LANCZOS)
