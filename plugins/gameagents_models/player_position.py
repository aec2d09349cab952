"""Finds the player on a board."""

import numpy as np
import torch
from torch import Tensor

from gameagents.compiling import cached_kernel
from gameagents.errors import InputError, unknown_name
from gameagents.models import runs_compiled
from gameagents.specs import Layers, ObservationSpec


def marked_board(model: str, spec: ObservationSpec, entry: str | None, marker: int) -> tuple[str, Layers]:
    """The player is at the mean of the cells of the first layer that hold `marker`."""
    boards = {name: item for name, item in spec.items() if isinstance(item, Layers)}
    if not boards:
        raise InputError(f"run.model: {model} needs an observation of layers, which this game lacks")
    entry = entry or next(iter(boards))
    if entry not in boards:
        raise InputError(f"{model}.entry: {unknown_name('entry of layers', entry, boards)}")
    if (layer := boards[entry].features[0]).categorical and marker >= layer.scale:
        raise InputError(f"{model}.marker: layer {layer.name!r} never holds {marker}")
    return entry, boards[entry]


def player_positions(board: Tensor, marker: int) -> Tensor:
    """[batch, 2]: the player's x and y, which are 0 where there is no player."""
    if runs_compiled(board):
        return torch.from_numpy(_centres(board.float().contiguous().numpy(), marker))
    marked = (board[:, 0] == marker).float()
    sums = [
        (line * torch.arange(line.shape[1], device=board.device)).sum(1)
        for line in (marked.sum(1), marked.sum(2))
    ]
    return torch.stack(sums, 1) / marked.sum((1, 2)).clamp(min=1)[:, None]


@cached_kernel()
def _centres(board: np.ndarray, marker: int) -> np.ndarray:
    centres, value = np.empty((len(board), 2), np.float32), np.float32(marker)
    for game in range(len(board)):
        total = sum_x = sum_y = 0
        for y in range(board.shape[2]):
            for x in range(board.shape[3]):
                if board[game, 0, y, x] == value:
                    total, sum_x, sum_y = total + 1, sum_x + x, sum_y + y
        centres[game, 0], centres[game, 1] = sum_x / max(total, 1), sum_y / max(total, 1)
    return centres
