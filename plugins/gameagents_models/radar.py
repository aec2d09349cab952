"""A model that counts what lies in each direction from the player, and chooses a direction."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Annotated

import torch
from torch import Tensor, nn

from gameagents.errors import InputError, unknown_name
from gameagents.limits import Natural, Positive, Range, Width
from gameagents.models import Features, VectorInputs, dense, initialized, runs_compiled
from gameagents.specs import ActionSpec, ObservationSpec, Point, Vector
from gameagents_models.places import Places
from gameagents_models.player_position import marked_board, player_positions
from gameagents_models.pointing import Query, heads_on, on_top, pixel_indices, ring
from gameagents_models.polar_histogram import compiled_histogram, polar_bins, polar_histogram

_NEIGHBOURS = (-2, -1, 0, 1, 2)


class Radar(nn.Module):
    """All directions share their weights. docs/models.md explains the settings."""

    probes: Tensor
    neighbours: Tensor

    def __init__(
        self,
        observation_spec: ObservationSpec,
        action_spec: ActionSpec,
        *,
        entry: str | None = None,
        marker: Natural = 1,
        within: str | None = None,
        area: tuple[Natural, Natural, Natural, Natural] | None = None,
        directions: Annotated[int, Range(4, 64)] = 16,
        rings: tuple[Positive, ...] = (2.5, 4.5, 6.5, 9.5, 14.5),
        stride: Positive = 0.125,
        width: Width = 32,
        hidden: tuple[Width, ...] = (64,),
    ) -> None:
        super().__init__()
        self._name, board = marked_board("radar", observation_spec, entry, marker)
        self._marker = marker
        names = [feature.name for feature in board.features]
        if within is not None and within not in names:
            raise InputError(f"radar.within: {unknown_name('layer', within, names)}")
        if area and not (area[0] < area[2] <= board.width and area[1] < area[3] <= board.height):
            raise InputError(
                f"radar.area: (left, top, right, bottom) must hold a cell and fit the board of "
                f"{board.width} x {board.height}, and {area} does not"
            )
        layer = None if within is None else names.index(within)
        self._polar = polar_bins(board, layer, directions, rings, area)
        vectors = {name: item for name, item in observation_spec.items() if isinstance(item, Vector)}
        self.entries = [self._name, *vectors]
        self._directions = directions
        for name, values in [
            ("probes", ring(directions, stride * max(board.shape[1:]))),
            (
                "neighbours",
                (torch.arange(directions)[:, None] + torch.tensor(_NEIGHBOURS)).flatten() % directions,
            ),
        ]:
            self.register_buffer(name, values, persistent=False)
        narrow = math.ceil(width / 2)
        self.vectors = VectorInputs(vectors)
        self.embed = initialized(nn.Linear(self._polar.rings * self._polar.levels, narrow))
        self.compare = initialized(nn.Linear(len(_NEIGHBOURS) * narrow, width))
        size = 2 * width + self.vectors.size
        self.dense = dense(size, hidden)
        self._grid = Point(board.height, board.width, over=self._name)
        self._pointers = heads_on(self._grid, action_spec)
        self.queries = nn.ModuleList(
            Query(action_spec, name, hidden[-1] if hidden else size, width) for name in self._pointers
        )

    def forward(self, observation: Mapping[str, Tensor]) -> Features:
        board = observation[self._name].float()
        centre = player_positions(board, self._marker)
        counts = (compiled_histogram if runs_compiled(board) else polar_histogram)(
            board, centre.round().long(), self._polar
        )
        first = self.embed(counts).relu_()
        around = first.index_select(1, self.neighbours).unflatten(1, (self._directions, -1)).flatten(2)
        keys = self.compare(around).relu_().float()
        vector = self.dense(torch.cat([keys.mean(1), keys.amax(1), *self.vectors(observation)], 1))
        pixels = pixel_indices(centre[:, :, None] + self.probes, self._grid)
        pointers = {
            name: partial(self._point, query, keys, pixels)
            for name, query in zip(self._pointers, self.queries, strict=True)
        }
        return Features(vector, pointers=pointers)

    def _point(
        self, query: nn.Module, keys: Tensor, pixels: Tensor, vector: Tensor, function: Tensor | None
    ) -> Places:
        wanted, favour = query(vector, function)
        scores = (keys * wanted[:, None]).sum(2) + favour
        return Places(
            pixels, scores, on_top(pixels, torch.ones_like(pixels, dtype=torch.bool)), self._grid.size
        )
