"""A small network for boards, which looks up the patterns on their lines in a table."""

from collections.abc import Mapping
from typing import Annotated, Any

import torch
from torch import Tensor, nn

from gameagents.limits import Range, Width
from gameagents.models import EntryEncoder, Features, dense, initialized, summed_rows
from gameagents.specs import ActionSpec, Categorical, Entry, Layers, ObservationSpec, Vector

_MAX_SIDES = 4
_DIRECTIONS, _LINE_CELLS = ((0, 1), (1, 0), (1, 1), (1, -1)), 4
_MAX_PATTERNS = 8191  # a prime, so that every cell of a line counts in the remainder


def _names_a_side(entry: Entry) -> bool:
    """One category of a few, such as the seat or the colour to move."""
    features = entry.features if isinstance(entry, Vector) else ()
    return len(features) == 1 and features[0].categorical and features[0].scale <= _MAX_SIDES


class _Lines(nn.Module):
    """Gives each cell the sum of a table's rows for the 16 straight lines of four cells that pass through it.

    As in an n-tuple network, a pattern such as three in a row has weights of its own. So it is learnt several
    times sooner than by convolutions. Where the patterns outnumber the rows, some share one.
    """

    def __init__(self, board: Layers, sides: int, channels: int) -> None:
        super().__init__()
        along = torch.arange(_LINE_CELLS)
        offsets = (along[:, None] - along)[:, None, :, None] * torch.tensor(_DIRECTIONS)[:, None]
        cells = torch.cartesian_prod(torch.arange(board.height), torch.arange(board.width))
        rows, columns = (cells[:, None, None] + offsets[:, None]).unbind(4)
        is_inside = (rows >= 0) & (rows < board.height) & (columns >= 0) & (columns < board.width)
        places = torch.where(is_inside, rows * board.width + columns, len(cells))
        self.places = nn.Buffer(places.flatten(1), persistent=False)
        """[cell of a line, cell of the board * direction * its own place in the line]"""
        # A cell's kind is its highest layer, counted on through any categories, or 0 beyond the edge.
        kinds = torch.tensor([feature.scale - 1 if feature.categorical else 1 for feature in board.features])
        self.kinds = nn.Buffer(kinds.long()[:, None, None], persistent=False)
        self._base = int(kinds.sum()) + 2
        count = min(sides * _LINE_CELLS * self._base**_LINE_CELLS, _MAX_PATTERNS)
        self.table = nn.Parameter(0.2 * torch.randn(count, channels))

    def forward(self, board: Tensor, side: Tensor) -> Tensor:
        """From [batch, layer, row, column] and [batch], to [batch * cell, channel]."""
        levels = board.flatten(2).permute(1, 2, 0).round().long().clamp(min=0).minimum(self.kinds)
        kinds = 1 + ((levels + self.kinds.cumsum(0) - self.kinds) * (levels > 0)).amax(0)
        kinds = nn.functional.pad(kinds.int(), (0, 0, 0, 1)).contiguous()
        own_place = torch.arange(self.places.shape[1], device=board.device) % _LINE_CELLS
        patterns = own_place[:, None].int() + _LINE_CELLS * side.int()
        for places in self.places:
            patterns = patterns.mul_(self._base).add_(kinds.index_select(0, places))
        if len(self.table) == _MAX_PATTERNS:
            patterns = patterns % _MAX_PATTERNS
        return summed_rows(self.table, patterns.T.reshape(-1, len(_DIRECTIONS) * _LINE_CELLS))


class _Tower(nn.Module):
    """Each cell first sees itself and the lines through it. Any residual convolutions follow."""

    def __init__(self, board: Layers, planes: int, sides: int, channels: int, blocks: int) -> None:
        super().__init__()
        self.lines = _Lines(board, sides, channels)
        self.own = initialized(nn.Linear(sides * planes, channels, bias=False), 0.5)
        layers = [initialized(nn.Conv2d(channels, channels, 3, padding=1), 0.05) for _ in range(blocks)]
        self.blocks = nn.ModuleList(layers).to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, board: Tensor, planes: Tensor, side: Tensor) -> Tensor:
        """`planes` are the `board` encoded, and `side` is one-hot. Gives [batch, row, column, channel]."""
        planes = (side[:, :, None, None] * planes.flatten(2)[:, None]).flatten(1, 2).transpose(1, 2)
        cells = self.own(planes.flatten(0, 1)).add_(self.lines(board, side.argmax(1))).relu_()
        maps = cells.view(-1, *board.shape[2:], cells.shape[1]).permute(0, 3, 1, 2)
        for block in self.blocks:
            maps = block(maps).add_(maps).relu_()
        return maps.permute(0, 2, 3, 1)


class _Reader(nn.Module):
    """Sums up a tower's cells in one vector. All the columns pass the same weights, as all cells do."""

    def __init__(self, board: Layers, channels: int) -> None:
        super().__init__()
        self._placed = max(1, channels // 4)  # channels that the dense layers see cell by cell
        self.cells, self.columns = dense(channels, [channels]), dense(board.height * channels, [2 * channels])
        self.size = 5 * channels + board.height * board.width * self._placed

    def forward(self, cells: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The vector, and the features of the cells and of the columns, as [batch, which, channel]."""
        cells = self.cells(cells.flatten(0, 2)).view(cells.shape)
        columns = self.columns(cells.transpose(1, 2).flatten(2).flatten(0, 1)).unflatten(
            0, (-1, cells.shape[2])
        )
        highest = nn.functional.max_pool2d(cells.permute(0, 3, 1, 2), cells.shape[1:3]).flatten(1)
        sums = columns.sum(1) / columns.shape[1] ** 0.5
        vector = torch.cat([highest, sums, columns.amax(1), cells[..., : self._placed].flatten(1)], 1)
        return vector, cells.flatten(1, 2), columns


class _LocalLogits(nn.Module):
    """What a pattern means for a move is the same all over a board, so each place adds to its moves' logits.

    The moves are taken to be the columns, if there are as many, or else to be numbered cell by cell.
    Where that is wrong, this part stays of no use, and the dense layers do all the work.
    """

    def __init__(self, board: Layers, moves: int, channels: int, hidden: int) -> None:
        super().__init__()
        self._moves, self._are_columns = moves, moves == board.width
        size = 2 * channels if self._are_columns else channels
        self.out = initialized(nn.Linear(size, max(1, moves // (board.height * board.width))), 0.1)
        self.query = initialized(nn.Linear(hidden, size), 0.1)

    def forward(self, vector: Tensor, cells: Tensor, columns: Tensor) -> Tensor:
        """The whole position's `vector` says which patterns matter in it."""
        places = columns if self._are_columns else cells
        logits = (self.out(places) + (places * self.query(vector)[:, None]).sum(2, keepdim=True) / 4).flatten(
            1
        )
        return nn.functional.pad(logits, (0, self._moves - logits.shape[1]))


class Board(nn.Module):
    """Its first layers have weights for each side, so that all later ones can serve every side alike."""

    def __init__(
        self,
        observation_spec: ObservationSpec,
        action_spec: ActionSpec,
        *,
        channels: Annotated[int, Range(2, 1024)] = 32,
        blocks: Annotated[int, Range(0, 100)] = 0,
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
            self.towers.append(_Tower(entry, encoders[name].size, sides, channels, blocks))
            self.readers.append(reader := _Reader(entry, channels))
            self._grids.append(name)
            size += reader.size
        self.dense = dense(size, [hidden, hidden])
        board: Any = observation_spec[self._grids[0]] if self._grids else None
        heads = {
            name: head for name, head in action_spec.heads.items() if board and isinstance(head, Categorical)
        }
        self._heads = list(heads)
        self.local_logits = nn.ModuleList(
            _LocalLogits(board, head.size, channels, hidden) for head in heads.values()
        )

    def forward(self, observation: Mapping[str, Tensor]) -> Features:
        encoded = {
            name: encoder(observation[name])
            for name, encoder in zip(self.entries, self.encoders, strict=True)
        }
        parts, maps = [], {}
        places: list[Tensor] = []  # of the first board
        first = next(iter(encoded.values()))
        side = first.new_ones(first.shape[0], 1) if self._side is None else encoded[self._side].flatten(1)
        for name, values in encoded.items():
            if name not in self._grids:
                parts.append((side[:, :, None] * values.flatten(1)[:, None]).flatten(1))
                continue
            index = self._grids.index(name)
            cells = self.towers[index](observation[name], values, side)
            summary, *own_places = self.readers[index](cells)
            maps[name], places = cells.permute(0, 3, 1, 2), places or own_places
            parts.append(summary)
        vector = self.dense(torch.cat(parts, 1))
        logits = {
            head: own(vector, *places) for head, own in zip(self._heads, self.local_logits, strict=True)
        }
        return Features(vector, maps, logits)
