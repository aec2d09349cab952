"""A small residual network for boards, which sees them from the side of the player to move."""

from collections.abc import Mapping
from typing import Annotated, Any

import torch
from torch import Tensor, nn

from gameagents.limits import Range, Width
from gameagents.models import EntryEncoder, Features, dense, initialized
from gameagents.specs import ActionSpec, Categorical, Entry, Layers, ObservationSpec, Vector

_MAX_SIDES = 4
_DIRECTIONS, _LINE_REACH = ((0, 1), (1, 0), (1, 1), (1, -1)), 3


def _names_a_side(entry: Entry) -> bool:
    """One category of a few, such as the seat or the colour to move."""
    features = entry.features if isinstance(entry, Vector) else ()
    return len(features) == 1 and features[0].categorical and features[0].scale <= _MAX_SIDES


def _convolution(before: int, after: int, gain: float) -> nn.Module:
    layer = initialized(nn.Conv2d(before, after, 3, padding=1), gain)
    return layer.to(memory_format=torch.channels_last)  # type: ignore[call-overload]


class _Tower(nn.Module):
    """Maps [batch, row, column, plane] to [batch, row, column, channel].

    Each cell first sees its neighbours, and its row, column and diagonals. All four lines pass the same
    weights, which learns patterns such as three in a row several times sooner than convolutions do.
    """

    def __init__(self, board: Layers, planes: int, channels: int, blocks: int, gain: float) -> None:
        super().__init__()
        steps = torch.arange(-_LINE_REACH, _LINE_REACH + 1)
        cells = torch.cartesian_prod(torch.arange(board.height), torch.arange(board.width))
        rows, columns = (cells[:, None, None] + torch.tensor(_DIRECTIONS)[:, None] * steps[:, None]).unbind(3)
        is_inside = (rows >= 0) & (rows < board.height) & (columns >= 0) & (columns < board.width)
        places = torch.where(is_inside, rows * board.width + columns, len(cells))  # That one holds zeros.
        self.places = nn.Buffer(places.flatten(), persistent=False)
        self.lines = initialized(nn.Linear(len(steps) * planes, channels), gain)
        self.near = _convolution(planes, channels, 0.6 * gain)
        self.blocks = nn.ModuleList(_convolution(channels, channels, 0.05) for _ in range(blocks))

    def forward(self, board: Tensor) -> Tensor:
        cells = nn.functional.pad(board.flatten(1, 2), (0, 0, 0, 1)).index_select(1, self.places)
        lines = self.lines(cells.view(-1, self.lines.in_features)).relu_()
        lines = lines.view(*board.shape[:3], len(_DIRECTIONS), -1).sum(3).permute(0, 3, 1, 2)
        maps = self.near(board.contiguous().permute(0, 3, 1, 2)).add_(lines).relu_()
        for block in self.blocks:
            maps = block(maps).add_(maps).relu_()
        return maps.permute(0, 2, 3, 1)


class _LocalLogits(nn.Module):
    """What a pattern means for a move is the same all over a board, so each cell adds to its moves' logits.

    The moves are taken to be the columns, if there are as many, or else to be numbered cell by cell.
    Where that is wrong, this part stays of no use, and the dense layers do all the work.
    """

    def __init__(self, board: Layers, moves: int, channels: int) -> None:
        super().__init__()
        self._moves, self._are_columns = moves, moves == board.width
        self.out = initialized(nn.Linear(channels, max(1, moves // (board.height * board.width))), 0.1)

    def forward(self, cells: Tensor) -> Tensor:
        logits = self.out(cells).sum(1).flatten(1) if self._are_columns else self.out(cells).flatten(1)
        return nn.functional.pad(logits, (0, self._moves - logits.shape[1]))


class Board(nn.Module):
    """Its first layers have weights for each side, so that all later ones can serve every side alike."""

    def __init__(
        self,
        observation_spec: ObservationSpec,
        action_spec: ActionSpec,
        *,
        channels: Annotated[int, Range(2, 1024)] = 32,
        blocks: Annotated[int, Range(0, 100)] = 1,
        hidden: Width = 128,
    ) -> None:
        super().__init__()
        self._side = next((name for name, entry in observation_spec.items() if _names_a_side(entry)), None)
        self.entries = list(observation_spec)
        encoders = {name: EntryEncoder(entry) for name, entry in observation_spec.items()}
        sides = 1 if self._side is None else encoders[self._side].size
        self.encoders, self.towers, self.readers = (
            nn.ModuleList(encoders.values()),
            nn.ModuleList(),
            nn.ModuleList(),
        )
        self._grids, size = [], 0
        for name, entry in observation_spec.items():
            if not isinstance(entry, Layers):
                size += sides * encoders[name].flat_size
                continue
            self.towers.append(
                _Tower(entry, sides * encoders[name].size, channels, blocks, (sides / 2) ** 0.5)
            )
            self.readers.append(dense(channels, [channels // 2]))
            self._grids.append(name)
            size += channels // 2 * (entry.height * entry.width + 1)
        self.dense = dense(size, [hidden, hidden])
        board: Any = observation_spec[self._grids[0]] if self._grids else None
        heads = {
            name: head for name, head in action_spec.heads.items() if board and isinstance(head, Categorical)
        }
        self._heads = list(heads)
        self.local_logits = nn.ModuleList(
            _LocalLogits(board, head.size, channels // 2) for head in heads.values()
        )

    def forward(self, observation: Mapping[str, Tensor]) -> Features:
        encoded = {
            name: encoder(observation[name])
            for name, encoder in zip(self.entries, self.encoders, strict=True)
        }
        parts, maps, logits = [], {}, {}
        for name, values in encoded.items():
            values = values.permute(0, 2, 3, 1) if name in self._grids else values.flatten(1)
            if self._side is not None:
                side = encoded[self._side].view(len(values), *[1] * (values.ndim - 2), -1, 1)
                values = (side * values[..., None, :]).flatten(-2)
            if name in self._grids:
                index = self._grids.index(name)
                cells = self.towers[index](values)
                maps[name], values = cells.permute(0, 3, 1, 2), self.readers[index](cells)
                if index == 0:
                    logits = {
                        head: own(values) for head, own in zip(self._heads, self.local_logits, strict=True)
                    }
                parts.append(values.amax((1, 2)))
            parts.append(values.flatten(1))
        return Features(self.dense(torch.cat(parts, 1)), maps, logits)
