"""A model that looks at a board from where the player stands."""

import math
from collections.abc import Mapping
from typing import Annotated

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from gameagents.compiling import cached_kernel
from gameagents.errors import InputError
from gameagents.limits import Natural, Range, Width
from gameagents.models import VectorInputs, dense, runs_compiled
from gameagents.specs import ActionSpec, ObservationSpec, Vector
from gameagents_models.edges import Spread
from gameagents_models.player_position import marked_board, player_positions

Cells = Annotated[int, Range(0, 256)]
_MOST_WEIGHTS = 50_000_000


class Egocentric(nn.Module):
    """Dense layers over a window round the player. On the CPU, only the cells that are not 0 cost time."""

    def __init__(
        self,
        observation_spec: ObservationSpec,
        action_spec: ActionSpec,
        *,
        entry: str | None = None,
        marker: Natural = 1,
        window: tuple[Cells, Cells, Cells, Cells] = (7, 7, 7, 7),
        hidden: tuple[Width, ...] = (64, 64),
    ) -> None:
        super().__init__()
        self._name, self._board = marked_board("egocentric", observation_spec, entry, marker)
        vectors = {name: item for name, item in observation_spec.items() if isinstance(item, Vector)}
        self.entries, self._marker, self._window = [self._name, *vectors], marker, window
        layers = self._board.features
        # A category has a channel of its own, except 0. A scalar has one, and 0 categories.
        self._categories = np.array(
            [layer.scale - 1 if layer.categorical else 0 for layer in layers], np.int64
        )
        self._factors = np.array([1 / layer.scale for layer in layers], np.float32)
        left, right, up, down = window
        cells = (up + down + 1) * (left + right + 1)
        inputs = cells * int(self._categories.clip(min=1).sum())
        if not hidden:
            raise InputError("egocentric.hidden needs at least one size")
        if inputs * hidden[0] > _MOST_WEIGHTS:
            raise InputError(
                f"egocentric.window: these layers need {inputs * hidden[0]:,} weights, and the limit is "
                f"{_MOST_WEIGHTS:,}. Choose a smaller window, or layers with fewer categories."
            )
        self.cells = nn.Parameter(torch.randn(inputs, hidden[0]) * math.sqrt(2 / inputs))
        self.places = nn.Embedding(self._board.width + self._board.height, hidden[0])
        nn.init.zeros_(self.places.weight)
        self.vectors = VectorInputs(vectors)
        self.dense = dense(hidden[0] + self.vectors.size, hidden[1:])

    def forward(self, observation: Mapping[str, Tensor]) -> Tensor:
        board = observation[self._name].float()
        centres = player_positions(board, self._marker).round().long()
        if runs_compiled(board):
            arrays = board.contiguous().numpy(), centres.numpy(), self._categories, self._factors
            weights, *edges = _list_cells(*arrays, self._window)
            seen = Spread.apply(torch.from_numpy(weights), self.cells, *edges, len(board))
        else:
            seen = self._view(board, centres) @ self.cells
        where = self.places(centres[:, 0]) + self.places(centres[:, 1] + self._board.width)
        return self.dense(torch.cat([(seen + where).relu(), *self.vectors(observation)], 1))

    def _view(self, board: Tensor, centres: Tensor) -> Tensor:
        """[batch, channel * row * column]"""
        left, right, up, down = self._window
        padded = functional.pad(board, self._window)
        rows = centres[:, 1:] + torch.arange(up + down + 1, device=board.device)
        columns = centres[:, :1] + torch.arange(left + right + 1, device=board.device)
        cells = (rows[:, :, None] * padded.shape[3] + columns[:, None]).flatten(1)
        view = padded.flatten(2).gather(2, cells[:, None].expand(-1, board.shape[1], -1))
        channels = [
            (layer == torch.arange(1, count + 1, device=board.device)[:, None]).float()
            if count
            else layer * factor
            for layer, count, factor in zip(
                view.split(1, 1), self._categories.tolist(), self._factors.tolist(), strict=True
            )
        ]
        return torch.cat(channels, 1).flatten(1)


@cached_kernel()
def _list_cells(
    board: np.ndarray, centres: np.ndarray, categories: np.ndarray, factors: np.ndarray, window: tuple
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The values of `_view` that are not 0, with their games and places."""
    left, right, up, down = window
    height, width = up + down + 1, left + right + 1
    values = np.empty(board.size + 1, np.float32)
    games, places = np.empty(len(values), np.uint32), np.empty(len(values), np.uint32)
    found = np.uint64(0)
    for game in range(len(board)):
        x, y, channel = centres[game, 0], centres[game, 1], 0
        for layer in range(board.shape[1]):
            first = found
            for row in range(max(y - up, 0), min(y + down + 1, board.shape[2])):
                start = (channel * height + row - y + up) * width + left - x
                for column in range(
                    np.uint64(max(x - left, 0)), np.uint64(min(x + right + 1, board.shape[3]))
                ):
                    value = board[game, layer, np.uint64(row), column]
                    values[found], places[found] = value, start + np.int64(column)
                    found += np.uint64(value != 0)
            for index in range(first, found):
                games[index] = game
                if categories[layer] == 0:
                    values[index] *= factors[layer]
                else:
                    known = 1 <= values[index] <= categories[layer]
                    places[index] += (int(values[index]) - 1) * height * width if known else 0
                    values[index] = known
            channel += max(categories[layer], 1)
    return values[:found], games[:found], places[:found]
