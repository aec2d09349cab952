"""Sums and dot products along a list of edges, compiled for the CPU. Each is the other's gradient."""

from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

_kernel = numba.njit(cache=True, nogil=True, fastmath=True)


@_kernel
def _spread(weights: np.ndarray, values: np.ndarray, to: np.ndarray, source: np.ndarray, sums: np.ndarray) -> None:
    for edge in range(len(to)):
        weight, row, source_row = weights[edge], to[edge], source[edge]
        for column in range(values.shape[1]):
            sums[row, column] += weight * values[source_row, column]


@_kernel
def _dots(left: np.ndarray, right: np.ndarray, left_rows: np.ndarray, right_rows: np.ndarray) -> np.ndarray:
    products = np.empty(len(left_rows), np.float32)
    for edge in range(len(left_rows)):
        total, left_row, right_row = np.float32(0), left_rows[edge], right_rows[edge]
        for column in range(left.shape[1]):
            total += left[left_row, column] * right[right_row, column]
        products[edge] = total
    return products


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().contiguous().numpy()


class Spread(torch.autograd.Function):
    """`rows` sums, to which each edge adds its weight times a row of `values`."""

    @staticmethod
    def forward(ctx: Any, weights: Tensor, values: Tensor, to: np.ndarray, source: np.ndarray, rows: int) -> Tensor:
        ctx.save_for_backward(weights, values)
        ctx.edges = to, source
        sums = values.new_zeros(rows, values.shape[1])
        _spread(_array(weights), _array(values), to, source, sums.numpy())
        return sums

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        (weights, values), (to, source) = ctx.saved_tensors, ctx.edges
        of_weights = Dots.apply(gradient, values, to, source) if ctx.needs_input_grad[0] else None
        return of_weights, Spread.apply(weights, gradient, source, to, len(values)), None, None, None


class Dots(torch.autograd.Function):
    """For each edge, a row of `left` times a row of `right`."""

    @staticmethod
    def forward(ctx: Any, left: Tensor, right: Tensor, left_rows: np.ndarray, right_rows: np.ndarray) -> Tensor:
        ctx.save_for_backward(left, right)
        ctx.edges = left_rows, right_rows
        return torch.from_numpy(_dots(_array(left), _array(right), left_rows, right_rows))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        (left, right), (left_rows, right_rows) = ctx.saved_tensors, ctx.edges
        of_left = Spread.apply(gradient, right, left_rows, right_rows, len(left))
        return of_left, Spread.apply(gradient, left, right_rows, left_rows, len(right)), None, None
