"""Products with sparse matrices on the CPU, and an embedding of features that is one such product."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from gameagents.devices import constant
from gameagents.models import packing_kernels as kernels
from gameagents.models.layers import runs_compiled
from gameagents.specs import Feature


@dataclass(frozen=True)
class SparseMatrix:
    """In compressed sparse rows. Its product with a tensor can be differentiated any number of times."""

    width: int
    offsets: np.ndarray
    columns: np.ndarray
    weights: np.ndarray

    @classmethod
    def of_bags(cls, ids: np.ndarray, weight: float, width: int) -> Self:
        """Row i has `weight` in each of the columns `ids[i]`."""
        offsets = np.arange(0, ids.size + 1, ids.shape[1], dtype=np.int32)
        return cls(width, offsets, ids.reshape(-1).view(np.int32), np.full(ids.size, weight, np.float32))

    @classmethod
    def of_mask(cls, mask: np.ndarray) -> Self:
        places, starts = np.flatnonzero(mask), np.arange(len(mask) + 1) * mask.shape[1]
        offsets = places.searchsorted(starts).astype(np.int32)
        columns = places.astype(np.int32) % mask.shape[1]
        return cls(mask.shape[1], offsets, columns, np.ones(len(columns), np.float32))

    @cached_property
    def transposed(self) -> "SparseMatrix":
        parts = kernels.transposed(self.offsets, self.columns, self.weights, self.width)
        return SparseMatrix(len(self.offsets) - 1, *parts)

    def __matmul__(self, dense: Tensor) -> Tensor:
        if torch.is_grad_enabled() and dense.requires_grad:
            return _Product.apply(self, dense)
        columns, offsets, weights = map(torch.from_numpy, (self.columns, self.offsets, self.weights))
        options: Any = {"per_sample_weights": weights.to(dense.dtype), "include_last_offset": True}
        table = dense.detach().contiguous()
        return nn.functional.embedding_bag(columns, table, offsets, mode="sum", **options)


class _Product(torch.autograd.Function):
    """torch's own gradient of `embedding_bag` is slow, and cannot be differentiated again."""

    @staticmethod
    def forward(context: Any, matrix: SparseMatrix, dense: Tensor) -> Tensor:
        context.matrix = matrix
        return matrix @ dense

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[None, Tensor]:
        return None, context.matrix.transposed @ gradient


def summed_rows(table: Tensor, ids: Tensor) -> Tensor:
    """[bag, size]: the sum of the `table`'s rows for each bag of `ids`, which are [bag, id]."""
    if runs_compiled(table):
        return SparseMatrix.of_bags(ids.int().numpy(), 1.0, len(table)) @ table
    return nn.functional.embedding(ids, table).sum(1)


class FeatureEmbedding(nn.Module):
    """Maps [row, feature] to [row, size]. Each scalar scales a row of a table, and each category adds one.

    A value of 0 adds nothing. A later build of a game may have ids past the table, which share the last row.
    """

    def __init__(self, features: Sequence[Feature], size: int) -> None:
        super().__init__()
        highest = [max(1, int(feature.scale) - 1) if feature.categorical else 0 for feature in features]
        *first_rows, rows = itertools.accumulate((max(1, count) for count in highest), initial=0)
        self.table = nn.Parameter(torch.randn(rows, size) * min(0.6, 3 / len(features) ** 0.5))
        factors = [1 / (np.log1p(f.scale) if f.logarithmic else f.scale) for f in features]
        self.first_rows, self.factors = constant(first_rows, torch.int64), constant(factors, torch.float32)
        self.highest = constant(highest, torch.int64)  # 0 for a scalar
        self.is_logarithmic = constant([feature.logarithmic for feature in features], torch.bool)

    def forward(self, values: Tensor) -> Tensor:
        values = values.float()
        if runs_compiled(values):
            tables = (self.first_rows, self.highest, self.factors, self.is_logarithmic)
            rows = kernels.feature_rows(values.contiguous().numpy(), *(table.numpy() for table in tables))
            return SparseMatrix(len(self.table), *rows) @ self.table
        scalars = torch.where(self.is_logarithmic, values.sign() * values.abs().log1p(), values)
        weights = torch.where(self.highest > 0, (values > 0).float(), scalars * self.factors)
        ids = self.first_rows + (values.long().minimum(self.highest) - 1).clamp(min=0)
        # One feature at a time, as all at once would take that many times the memory.
        parts = zip(ids.unbind(1), weights.unbind(1), strict=True)
        return sum(nn.functional.embedding(own, self.table) * weight[:, None] for own, weight in parts)  # type: ignore[return-value]
