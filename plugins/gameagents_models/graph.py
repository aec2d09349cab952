"""The graph that the `unit_graph` model reads, in plain torch. `packed_graph` is its compiled backend.

The nodes are probes, which stand in a ring round the entities in focus, and then the entities.
"""

from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from gameagents.specs import Point
from gameagents_models.pointing import on_top, pixel_indices

GROUPS = 3  # own entities in focus, other own entities, and the rest
GEOMETRY = 4 * GROUPS + 5
RELATIONS = 2  # near a node, and on the way to it
SPAN = 4.0  # the longer side of the screen, in the units of the geometry
SLIGHT = 0.05  # a deviation from the group's mean, as a share of its column's scale
NO_COLUMN = -1


class Layout(NamedTuple):
    """How to read a table of entities. Lengths are in pixels."""

    x: int
    y: int
    owner: int
    own_value: float
    focus: int
    kinds: np.ndarray
    targets: np.ndarray
    columns: np.ndarray
    scales: np.ndarray
    logarithmic: np.ndarray
    probes: np.ndarray
    """[2, direction]"""
    reach: float
    berth: float
    width: int
    height: int


class Graph(Protocol):
    inputs: Tensor
    """[..., feature], a row for each node."""
    census: Tensor
    """[batch, class * tally]: how many, and for each column its sum and how many are above 0 and not full."""
    pixels: Tensor
    valid: Tensor
    """Both [batch, place]: where each node is, and whether a click there would mean it."""

    def pass_messages(self, messages: Tensor) -> Tensor:
        """For each node and relation, the weighted sum of the entities' messages."""

    def pool(self, keys: Tensor) -> Tensor:
        """[batch, group * width]: the mean of each group's keys."""

    def match(self, keys: Tensor, query: Tensor) -> Tensor:
        """[batch, place]: each key times its game's query."""


class PaddedGraph:
    """Every size is fixed, as a GPU and an exported graph need. Tensors are [batch, column, node]."""

    def __init__(self, entities: Tensor, layout: Layout) -> None:
        table = entities.transpose(1, 2).float()
        kinds, targets, scales, logarithmic, ring = (
            torch.from_numpy(values).to(table.device)
            for values in (layout.kinds, layout.targets, layout.scales, layout.logarithmic, layout.probes)
        )
        groups = _groups(table, layout)
        present = groups.sum(1, keepdim=True)
        classes = torch.cat([groups, (table[:, :1] == kinds[:, None]) * present], 1)
        raw, scales = table[:, layout.columns.tolist()], scales[:, None]
        scalars = torch.where(
            logarithmic[:, None], raw.sign() * raw.abs().log1p() / scales.log1p(), raw / scales
        )
        tallies = torch.cat([present, scalars, (raw > 0).float(), (raw < scales).float()], 1)
        self.census = (classes @ tallies.transpose(1, 2)).flatten(1)

        positions = torch.stack([table[:, layout.x], table[:, layout.y]], 1)
        members = groups.sum(2, keepdim=True)
        centres, exists = groups @ positions.transpose(1, 2) / members.clamp(min=1), members.clamp(max=1)
        if len(targets):
            present = present * (table[:, :1] == targets[:, None]).any(1, keepdim=True)
        before = (ring.shape[1], 0)
        positions = torch.cat([centres[:, 0, :, None] + ring, positions], 2)
        deviations = scalars - (scalars @ groups.transpose(1, 2)) @ (groups / members.clamp(min=1))
        traits = functional.pad(
            torch.cat([classes, scalars, deviations / (deviations.abs() + SLIGHT)], 1), before
        )
        scale = SPAN / max(layout.width, layout.height)
        self.inputs = torch.cat([traits, _geometry(positions * scale, centres * scale, exists)], 1).transpose(
            1, 2
        )

        senders = functional.pad(present, before)
        self._weights = _relations(positions, centres[:, 0], exists[:, 0], layout) * senders
        pooled = traits[:, :GROUPS] * senders
        self._shares = pooled / pooled.sum(2, keepdim=True).clamp(min=1)
        self.pixels = pixel_indices(positions, Point(layout.height, layout.width))
        shown = torch.cat([exists[:, 0].expand(-1, ring.shape[1]), present[:, 0]], 1)
        self.valid = on_top(self.pixels, shown > 0)

    def pass_messages(self, messages: Tensor) -> Tensor:
        return (self._weights @ messages).unflatten(1, (-1, RELATIONS)).flatten(2)

    def pool(self, keys: Tensor) -> Tensor:
        return (self._shares @ keys).flatten(1)

    def match(self, keys: Tensor, query: Tensor) -> Tensor:
        return (keys @ query[:, :, None]).squeeze(2)


def _groups(table: Tensor, layout: Layout) -> Tensor:
    present = table[:, 0] != 0
    own = present if layout.owner == NO_COLUMN else present & (table[:, layout.owner] == layout.own_value)
    focused = own if layout.focus == NO_COLUMN else own & (table[:, layout.focus] != 0)
    return torch.stack([focused, own & ~focused, present & ~own], 1).float()


def _geometry(places: Tensor, centres: Tensor, exists: Tensor) -> Tensor:
    """Where each node is: on the screen, from each group's centre, and along the line of battle.

    That line runs from the entities in focus to those that are not the player's, so that what is learnt on
    one side of a map holds on the other.
    """
    x, y = ((places[:, None, axis] - centres[:, :, axis, None]) * exists for axis in range(2))
    distances = (x * x + y * y).sqrt()
    line = (centres[:, -1] - centres[:, 0]) * exists[:, -1]
    line_x, line_y = (line / (line.square().sum(1, keepdim=True).sqrt() + 1e-3))[:, None].split(1, 2)
    along, across = x[:, :1] * line_x + y[:, :1] * line_y, y[:, :1] * line_x - x[:, :1] * line_y
    nearness = 2 * exists / (1 + 2 * distances).square()
    return torch.cat([places - SPAN / 2, x, y, distances, nearness, along, across, across.abs()], 1)


def _relations(positions: Tensor, focus: Tensor, has_focus: Tensor, layout: Layout) -> Tensor:
    """[batch, receiver * relation, sender]. A weight falls to 0 at `reach` or `berth`."""
    offsets = positions - focus[:, :, None]
    receivers, senders = offsets[:, :, :, None], offsets[:, :, None]
    share = (receivers * senders).sum(1, keepdim=True) / (receivers.square().sum(1, keepdim=True) + 1e-3)
    near, on_the_way = (
        (1 - gaps.square().sum(1).sqrt() / limit).clamp(min=0).square()
        for gaps, limit in [
            (senders - receivers, layout.reach),
            (senders - share.clamp(0, 1) * receivers, layout.berth),
        ]
    )
    return torch.stack([near, on_the_way * has_focus[:, :, None]], 2).flatten(1, 2)
