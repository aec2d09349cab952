"""A model that looks at a board from where the player stands."""

from collections.abc import Mapping
from functools import partial
from typing import Annotated

import torch
from torch import Tensor, nn
from torch.nn import functional

from gameagents.errors import InputError, unknown_name
from gameagents.limits import Natural, Positive, Range, Width
from gameagents.models.encoding import FeatureEncoder
from gameagents.models.features import Features
from gameagents.models.fully_conv import VectorInputs
from gameagents.models.layers import dense
from gameagents.models.pointing import PerFunction, heads_on, on_top, pixel_indices, ring
from gameagents.policy.places import Places
from gameagents.specs import ActionSpec, Layers, ObservationSpec, Point, Vector

Cells = Annotated[int, Range(0, 256)]


class Egocentric(nn.Module):
    """Dense layers over a window round the player, and over the whole board's rows and columns.

    docs/models.md explains the settings.
    """

    row_offsets: Tensor
    column_offsets: Tensor
    probes: Tensor

    def __init__(
        self,
        observation_spec: ObservationSpec,
        action_spec: ActionSpec,
        *,
        entry: str | None = None,
        marker: Natural = 1,
        window: tuple[Cells, Cells, Cells, Cells] = (7, 7, 7, 7),
        hidden: tuple[Width, ...] = (64, 64),
        directions: Annotated[int, Range(1, 64)] = 16,
        stride: Positive = 0.125,
    ) -> None:
        super().__init__()
        boards = {name: item for name, item in observation_spec.items() if isinstance(item, Layers)}
        if not boards:
            raise InputError("run.model: egocentric needs an observation of layers, which this game lacks")
        self._name = entry or next(iter(boards))
        if self._name not in boards:
            raise InputError(f"egocentric.entry: {unknown_name('entry of layers', self._name, boards)}")
        board = boards[self._name]
        if marker >= board.features[0].scale:
            raise InputError(f"egocentric.marker: layer {board.features[0].name!r} never holds {marker}")
        vectors = {name: item for name, item in observation_spec.items() if isinstance(item, Vector)}
        self.entries = [self._name, *vectors]
        self._marker, self._window = marker, window
        left, right, up, down = window
        self.register_buffer("row_offsets", torch.arange(up + down + 1), persistent=False)
        self.register_buffer("column_offsets", torch.arange(left + right + 1), persistent=False)
        self.register_buffer("probes", ring(directions, stride * max(board.shape[1:])), persistent=False)
        self.encoder = FeatureEncoder(board.features, blank_zero=True)
        self.vectors = VectorInputs(vectors)
        cells = len(self.row_offsets) * len(self.column_offsets)
        size = self.encoder.size * cells + board.height + board.width + self.vectors.size
        self.dense = dense(size, hidden)
        self._grid = Point(board.height, board.width, over=self._name)
        self._pointers = heads_on(self._grid, action_spec)
        self.compasses = nn.ModuleList(
            PerFunction(action_spec, name, hidden[-1] if hidden else size, directions, 0.01)
            for name in self._pointers
        )

    def forward(self, observation: Mapping[str, Tensor]) -> Features:
        board = observation[self._name]
        marked = (board[:, 0] == self._marker).float()
        columns, rows = marked.sum(1), marked.sum(2)
        total = rows.sum(1, keepdim=True).clamp(min=1)
        columns, rows = columns / total, rows / total
        centre = torch.stack([_mean_index(columns), _mean_index(rows)], 1)
        x, y = centre.round().long().split(1, 1)

        padded = functional.pad(board, self._window)
        cells = (y + self.row_offsets)[:, :, None] * padded.shape[3] + (x + self.column_offsets)[:, None]
        view = padded.flatten(2).gather(2, cells.flatten(1)[:, None].expand(-1, board.shape[1], -1))
        # Running sums, so that neighbouring places look alike.
        where = [columns.cumsum(1) - 0.5, rows.cumsum(1) - 0.5]
        vector = self.dense(torch.cat([self.encoder(view).flatten(1), *where, *self.vectors(observation)], 1))

        pixels = pixel_indices(centre[:, :, None] + self.probes, self._grid)
        pointers = {
            name: partial(_point_along, compass, pixels, self._grid.size)
            for name, compass in zip(self._pointers, self.compasses, strict=True)
        }
        return Features(vector, pointers=pointers)


def _mean_index(shares: Tensor) -> Tensor:
    return (shares * torch.arange(shares.shape[1], device=shares.device)).sum(1)


def _point_along(
    compass: PerFunction, pixels: Tensor, size: int, vector: Tensor, function: Tensor | None
) -> Places:
    valid = on_top(pixels, torch.ones_like(pixels, dtype=torch.bool))
    return Places(pixels, compass(vector, function), valid, size)
