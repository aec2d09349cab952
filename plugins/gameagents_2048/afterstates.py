"""A neural model that judges each move by the board that it leaves, before the new tile comes."""

import functools
from collections.abc import Mapping
from typing import Annotated

import torch
from torch import Tensor, nn
from torch.nn import functional

from gameagents import InputError, Range
from gameagents.models import Features
from gameagents.specs import ActionSpec, Layers, ObservationSpec

_LARGEST_TABLED = 4  # a table has a row for each possible line, and size 5 has 14 million
_MOVES = 4


class Afterstates(nn.Module):
    """One network reads the rows and columns of all four afterstates, and gives each move's logit."""

    def __init__(
        self,
        observation_spec: ObservationSpec,
        action_spec: ActionSpec,
        *,
        width: Annotated[int, Range(1, 4096)] = 64,
    ) -> None:
        super().__init__()
        board = observation_spec.get("board")
        if (
            not isinstance(board, Layers)
            or board.shape != (1, board.width, board.width)
            or [getattr(head, "size", None) for head in action_spec.heads.values()] != [_MOVES]
        ):
            raise InputError("run.model: afterstates plays only 2048, with no preprocessing of the board")
        (self._head,), size = action_spec.heads, board.width
        self.lines = _Tables(size, int(board.features[0].scale)) if size <= _LARGEST_TABLED else _Lines()
        self.first = nn.Linear(2 * size * self.lines.describe(torch.zeros(1, size)).shape[1], width)
        self.second = nn.Linear(width, width)
        self.out = nn.Linear(width, 1)

    def forward(self, observation: Mapping[str, Tensor]) -> Features:
        board = observation["board"].float()
        lines = torch.cat([board, board.transpose(2, 3)], 1)
        slid = self.lines.slide(torch.cat([lines, lines.flip(3)], 1))
        left, up, right, down = slid.unbind(1)
        after = torch.stack([left, up.transpose(1, 2), right.flip(2), down.flip(2).transpose(1, 2)], 1)
        inputs = self.lines.describe(torch.cat([after, after.transpose(2, 3)], 2)).flatten(2)
        hidden = self.second(self.first(inputs).relu_()).relu_()
        logits = self.out(hidden).squeeze(2).float()
        # The critic sees the afterstates as often as they are chosen, so it trains what the policy reads.
        chances = logits.detach().masked_fill((after == board).flatten(2).all(2), -1e9).softmax(1)
        return Features((chances[:, :, None] * hidden).sum(1), logits={self._head: logits})


class _Lines(nn.Module):
    """Lines of exponents are the last axis."""

    def slide(self, lines: Tensor) -> Tensor:
        """Towards their starts."""
        tiles = list(_closed_up(lines).unbind(-1))
        for place in range(len(tiles) - 1):
            merges = (tiles[place] == tiles[place + 1]) & (tiles[place] > 0)
            tiles[place], tiles[place + 1] = tiles[place] + merges, tiles[place + 1] * ~merges
        return _closed_up(torch.stack(tiles, -1))

    def describe(self, lines: Tensor) -> Tensor:
        """The tiles, how each differs from the next, and how many merges a slide would make."""
        first, second = lines[..., :-1], lines[..., 1:]
        steps, filled = second - first, (first > 0) & (second > 0)
        parts = [
            lines / 4 - 1,
            lines == 0,
            filled & (steps == 0),
            filled & (steps.abs() == 1),
            filled * steps.sign() * steps.abs().sqrt() / 2,
            filled * steps.abs() / 4,
            ((lines > 0).float() - (self.slide(lines) > 0).float()).sum(-1, keepdim=True),
        ]
        return torch.cat([part.float() for part in parts], -1)


def _closed_up(lines: Tensor) -> Tensor:
    filled = lines > 0
    places = torch.where(filled, filled.long().cumsum(-1) - 1, 0)
    return torch.zeros_like(lines).scatter_add(-1, places, lines)


class _Tables(nn.Module):
    """The same answers as `_Lines`, looked up."""

    digits: Tensor
    slid: Tensor
    described: Tensor

    def __init__(self, size: int, exponents: int) -> None:
        super().__init__()
        for name, table in zip(("digits", "slid", "described"), _tabulate(size, exponents), strict=True):
            self.register_buffer(name, table, persistent=False)

    def slide(self, lines: Tensor) -> Tensor:
        return functional.embedding(self._codes(lines), self.slid)

    def describe(self, lines: Tensor) -> Tensor:
        return functional.embedding(self._codes(lines), self.described)

    def _codes(self, lines: Tensor) -> Tensor:
        with torch.autocast(lines.device.type, enabled=False):
            return (lines @ self.digits).long()


@functools.cache
def _tabulate(size: int, exponents: int) -> tuple[Tensor, Tensor, Tensor]:
    digits = exponents ** torch.arange(size)
    lines = (torch.arange(exponents**size)[:, None] // digits % exponents).float()
    return digits.float(), _Lines().slide(lines).clamp(max=exponents - 1), _Lines().describe(lines)
