"""What a point head reads of single pixels, from dense pictures or from packed ones."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from gameagents.models import packing_kernels as kernels
from gameagents.models.packing import PackedLayers
from gameagents.models.rarity import fingerprints, log_counts
from gameagents.models.sparse_products import SparseMatrix
from gameagents.policy.policy import on_rows

_MAX_LOGIT = 60.0  # so that its exponential, and that of its negative, fit float32


def in_cell(by_cell: Tensor, rows: Tensor | None, cell: Tensor | None) -> Tensor:
    """From [batch, cell, ...], what one cell of each of `rows` holds; or with None, all their cells."""
    if cell is None:
        return on_rows(by_cell, rows)
    rows = torch.arange(cell.shape[0], device=cell.device) if rows is None else rows
    return by_cell.flatten(0, 1).index_select(0, rows * by_cell.shape[1] + cell)


class DensePixels:
    """Each method takes the rows of the batch, and some a cell for each row. None stands for all."""

    def __init__(self, values: Tensor, embedded: Tensor) -> None:
        """Both are [batch, cell, place, ...]."""
        self._values, self._embedded = values, embedded

    def embeddings(self, rows: Tensor | None, cell: Tensor | None) -> Tensor:
        return in_cell(self._embedded, rows, cell)

    def colour_ids(self, rows: Tensor | None, cell: Tensor | None) -> Tensor:
        return fingerprints(in_cell(self._values, rows, cell))

    def patch_ids(self, rows: Tensor | None) -> Tensor:
        return fingerprints(self.colour_ids(rows, None))

    def cell_matches(self, rows: Tensor | None, query: Tensor, rarity: float) -> Tensor:
        """[row, cell]: the log of the mean, over a cell's pixels, of exp(query . embedding).

        In that mean, a pixel's weight is the number of its like in the cell, to the power of -`rarity`.
        """
        logits = (self.embeddings(rows, None) * query[:, None, None]).sum(3).clamp(-_MAX_LOGIT, _MAX_LOGIT)
        weights = (-rarity * log_counts(self.colour_ids(rows, None))).log_softmax(2)
        return (logits + weights).logsumexp(2)


class PackedPixels:
    """As `DensePixels`."""

    def __init__(self, packed: PackedLayers, colours: Tensor) -> None:
        self._packed, self._colours = packed, colours

    def embeddings(self, rows: Tensor | None, cell: Tensor | None) -> Tensor:
        ids = self.colour_ids(rows, cell)
        return _taken(self._colours, ids).view(*ids.shape, -1)

    def colour_ids(self, rows: Tensor | None, cell: Tensor | None) -> np.ndarray:
        grids = self.patch_ids(rows)
        return self._packed.patches[grids if cell is None else grids[np.arange(len(grids)), cell.numpy()]]

    def patch_ids(self, rows: Tensor | None) -> np.ndarray:
        return self._packed.grids if rows is None else self._packed.grids[rows.numpy()]

    def cell_matches(self, rows: Tensor | None, query: Tensor, rarity: float) -> Tensor:
        grids, counts = self.patch_ids(rows), self._counts
        weights = counts.weights ** np.float32(1 - rarity)
        owners, colours, *means = kernels.cell_rows(
            grids, counts.offsets, counts.columns, weights, counts.width
        )
        logits = (_taken(self._colours, colours) * _taken(query, owners)).sum(1, keepdim=True)
        odds = logits.clamp(-_MAX_LOGIT, _MAX_LOGIT).exp()
        return (SparseMatrix(len(odds), *means) @ odds).log().view(grids.shape)

    @cached_property
    def _counts(self) -> SparseMatrix:
        """[patch, colour]"""
        return self._packed.moments(torch.ones(self._packed.patches.shape[1], 1))


Pixels = DensePixels | PackedPixels


def _taken(table: Tensor, ids: np.ndarray) -> Tensor:
    return SparseMatrix.of_bags(ids.reshape(-1, 1), 1.0, len(table)) @ table
