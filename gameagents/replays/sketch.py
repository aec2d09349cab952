"""Draws an observation from its spec alone, for replays whose game cannot draw them."""

import colorsys

import numpy as np
from PIL import Image as Picture
from PIL import ImageDraw, ImageFont

from gameagents.envs.interface import Arrays, Interface
from gameagents.specs import Image, Layers

BLANK = (24, 27, 38)
_GOLDEN_RATIO = 0.618034  # spreads the hues of neighbouring categories
_HUES = (0.75 + np.arange(1, 256) * _GOLDEN_RATIO) % 1
_PALETTE = np.array([BLANK, *(np.multiply(255, colorsys.hsv_to_rgb(h, 0.55, 0.92)) for h in _HUES)], np.uint8)
_TEXT_SIDE = 384
_MAX_LINES = 18


def sketch_entry(entry: Layers | Image, values: np.ndarray) -> np.ndarray:
    """An image as it is; of layers, the first that is categorical, or else the first three as colours."""
    if isinstance(entry, Image):
        return values[..., :3] if entry.channels in (3, 4) else values[..., -1:].repeat(3, 2)
    for feature, layer in zip(entry.features, values, strict=True):
        if feature.categorical:
            return _PALETTE[layer.astype(np.int64) % len(_PALETTE)]
    shares = np.abs([values[index] / feature.scale for index, feature in enumerate(entry.features[:3])])
    planes = np.resize(shares.clip(0, 1), (3, entry.height, entry.width)).transpose(1, 2, 0)
    return (BLANK + planes * np.subtract(235, BLANK)).astype(np.uint8)


def sketch(observation: Arrays, interface: Interface) -> np.ndarray:
    """The largest spatial entry, or else the numbers."""
    spatial = {name: e for name, e in interface.observation.items() if isinstance(e, Layers | Image)}
    if spatial:
        name = max(spatial, key=lambda name: spatial[name].height * spatial[name].width)
        return sketch_entry(spatial[name], observation[name][0])
    lines = []
    for name in interface.observation:
        numbers = [f"{number:.4g}" for number in observation[name][0].flat[: 4 * _MAX_LINES]]
        lines += [name, *("    " + "    ".join(numbers[at : at + 4]) for at in range(0, len(numbers), 4))]
    picture = Picture.new("RGB", (_TEXT_SIDE, _TEXT_SIDE), BLANK)
    text = "\n".join(lines[:_MAX_LINES])
    ImageDraw.Draw(picture).multiline_text((16, 14), text, (220, 224, 235), ImageFont.load_default(15))
    return np.asarray(picture)
