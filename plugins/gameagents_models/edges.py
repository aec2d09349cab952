"""Sums and dot products along a list of edges, compiled for the CPU. Each is the other's gradient."""

from typing import Any

import numba
import numpy as np
import torch
from llvmlite import ir
from torch import Tensor

from gameagents.compiling import cached_kernel

_kernel = cached_kernel(fastmath={"reassoc", "contract"})
intrinsic: Any = numba.extending.intrinsic
_LANES = 8  # rows are short, and LLVM's own vector loops skip those


@intrinsic
def _add_lanes(typing: Any, sums: Any, to: Any, values: Any, source: Any, weight: Any) -> Any:
    """For flat places: sums[to : to + _LANES] += weight * values[source : source + _LANES]."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        lanes = ir.VectorType(ir.FloatType(), _LANES)
        target, origin = (
            builder.bitcast(
                builder.gep(
                    context.make_array(signature.args[at])(context, builder, arguments[at]).data,
                    [arguments[at + 1]],
                ),
                lanes.as_pointer(),
            )
            for at in (0, 2)
        )
        weights = ir.Constant(lanes, None)
        for lane in range(_LANES):
            weights = builder.insert_element(weights, arguments[4], ir.IntType(32)(lane))
        product = builder.fmul(weights, builder.load(origin, align=4))
        builder.store(builder.fadd(builder.load(target, align=4), product), target, align=4)

    return numba.void(sums, numba.int64, values, numba.int64, numba.float32), generate


@_kernel
def _spread(
    weights: np.ndarray, values: np.ndarray, to: np.ndarray, source: np.ndarray, sums: np.ndarray
) -> None:
    width = values.shape[1]
    whole = width - width % _LANES
    for edge in range(len(to)):
        weight, row, source_row = weights[edge], to[edge] * width, source[edge] * width
        for block in range(whole // _LANES):
            _add_lanes(sums, row + block * _LANES, values, source_row + block * _LANES, weight)
    for column in range(whole, width):
        for edge in range(len(to)):
            sums[to[edge], column] += weights[edge] * values[source[edge], column]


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
    def forward(
        ctx: Any, weights: Tensor, values: Tensor, to: np.ndarray, source: np.ndarray, rows: int
    ) -> Tensor:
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
    def forward(
        ctx: Any, left: Tensor, right: Tensor, left_rows: np.ndarray, right_rows: np.ndarray
    ) -> Tensor:
        ctx.save_for_backward(left, right)
        ctx.edges = left_rows, right_rows
        return torch.from_numpy(_dots(_array(left), _array(right), left_rows, right_rows))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        (left, right), (left_rows, right_rows) = ctx.saved_tensors, ctx.edges
        of_left = Spread.apply(gradient, right, left_rows, right_rows, len(left))
        return of_left, Spread.apply(gradient, left, right_rows, left_rows, len(right)), None, None
