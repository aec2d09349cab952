"""A distribution over pixels that picks a cell of a coarse grid, and then a pixel of that cell."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Self

import torch
from torch import Tensor, nn

from gameagents.devices import constant
from gameagents.policy.distributions import MASKED_LOGIT, Categorical, gradient_like


class Tiling(nn.Module):
    """Cuts a picture into at most `grid` by `grid` equal cells. The last ones may reach past its edges.

    Pixels, cells, and the places in a cell are all counted row by row. `pixel_at` is [cell, place], and -1
    past the edges.
    """

    def __init__(self, height: int, width: int, grid: int) -> None:
        super().__init__()
        self.cell_shape = tall, wide = math.ceil(height / grid), math.ceil(width / grid)
        self.grid = rows, columns = math.ceil(height / tall), math.ceil(width / wide)
        self.cells, self.places = rows * columns, tall * wide
        self.padding = (0, columns * wide - width, 0, rows * tall - height)
        pixels = torch.arange(height * width)
        y, x = pixels // width, pixels % width
        cell_of, place_of = y // tall * columns + x // wide, y % tall * wide + x % wide
        pixel_at = torch.full((self.cells, self.places), -1).index_put((cell_of, place_of), pixels)
        self.cell_of, self.place_of, self.pixel_at = map(constant, (cell_of, place_of, pixel_at))


class CoarseToFine(Categorical):
    """Sampling and learning look into one cell a row. Only `logits`, and what is read from it, into all.

    `place_logits` takes one cell a row and gives [row, place]. With None, it gives [row, cell, place].
    """

    def __init__(
        self, cell_logits: Tensor, place_logits: Callable[[Tensor | None], Tensor], tiling: Tiling
    ) -> None:
        self.mask = None
        self._cell_logits, self._place_logits, self._tiling = cell_logits, place_logits, tiling
        self._coarse = Categorical(cell_logits)
        self._latest: tuple[Tensor, Tensor, Categorical] | None = None

    @cached_property
    def logits(self) -> Tensor:
        """[row, pixel]"""
        with gradient_like(self._cell_logits):
            tiling, places = self._tiling, self._place_logits(None)
            if any(tiling.padding):
                places = torch.where(tiling.pixel_at >= 0, places, MASKED_LOGIT)
            by_cell = (self._cell_logits[:, :, None] + places.log_softmax(2)).flatten(1)
            return by_cell.index_select(1, tiling.cell_of * tiling.places + tiling.place_of)

    @cached_property
    def log_probs(self) -> Tensor:  # type: ignore[override]
        with gradient_like(self._cell_logits):
            return self.logits.log_softmax(1)

    def sample(self) -> Tensor:
        cell = self._coarse.sample()
        fine = self._within(cell)
        pixel = self._tiling.pixel_at[cell, fine.sample()].clamp_(min=0)  # it is -1 only after a NaN
        self._latest = pixel, cell, fine
        return pixel

    def log_prob(self, action: Tensor) -> Tensor:
        cell, fine = self._along(action)
        return self._coarse.log_prob(cell) + fine.log_prob(self._tiling.place_of.index_select(0, action))

    def entropy_along(self, action: Tensor) -> Tensor:
        return self._coarse.entropy() + self._along(action)[1].entropy()

    def kl_along(self, other: Self, action: Tensor) -> Tensor:
        return self._coarse.kl(other._coarse) + self._along(action)[1].kl(other._along(action)[1])

    def _along(self, action: Tensor) -> tuple[Tensor, Categorical]:
        """The action's cell, and the distribution in it."""
        if self._latest is None or self._latest[0] is not action:
            cell = self._tiling.cell_of.index_select(0, action)
            self._latest = action, cell, self._within(cell)
        return self._latest[1:]

    def _within(self, cell: Tensor) -> Categorical:
        inside = self._tiling.pixel_at.index_select(0, cell) >= 0 if any(self._tiling.padding) else None
        with gradient_like(self._cell_logits):
            return Categorical(self._place_logits(cell), inside)
