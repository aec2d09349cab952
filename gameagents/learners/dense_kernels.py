"""Compiled passes through a stack of dense layers, and the gradient of PPO's loss for one categorical head.

Weights and gradients are flat arrays. A row of `layers` gives the offsets of a layer's weights and
biases, and its input and output sizes; hidden layers come first, then heads. All compiled code is in
this file, because numba's cache notices edits only to a function's own.
"""

import math
from typing import Any

import numba
import numpy as np
from llvmlite import binding, ir
from numba.core import cgutils

from gameagents.compiling import cached_kernel, data_pointers

Array = np.ndarray
# As large a tile as the vector registers hold. The results do not depend on it.
TILE_ROWS, TILE_COLUMNS = 8 if binding.get_host_cpu_features().get("avx512f") else 4, 32
MEASURES = ("policy_loss", "clip_fraction", "value_loss", "entropy", "loss", "kl")
_BLOCK_ROWS = 64  # so that a block's activations stay in the cache
_F = np.float32
intrinsic: Any = numba.extending.intrinsic

# All of fastmath but the assumption of finite numbers, so that a divergence still shows.
_compiled = cached_kernel(error_model="numpy", fastmath={"reassoc", "contract", "arcp", "nsz"})


_LANES = ir.VectorType(ir.FloatType(), TILE_COLUMNS)


def _lanes_at(builder: Any, data: Any, start: Any, index: Any, step: Any) -> Any:
    address = builder.gep(data, [builder.add(start, builder.mul(index, step))])
    return builder.bitcast(address, _LANES.as_pointer())


def _accumulate(builder: Any, total: Any, factor: Any, lanes: Any) -> None:
    """*total += factor * lanes."""
    first = builder.insert_element(ir.Constant(_LANES, None), factor, ir.IntType(32)(0))
    zeros = ir.Constant(ir.VectorType(ir.IntType(32), TILE_COLUMNS), None)
    everywhere = builder.shuffle_vector(first, first, zeros)
    product = builder.fmul(everywhere, lanes, flags=["contract"])
    builder.store(builder.fadd(builder.load(total, align=4), product, flags=["contract"]), total, align=4)


@intrinsic
def _add_scaled(typing: Any, target: Any, at: Any, source: Any, start: Any, count: Any, factor: Any) -> Any:
    """target[at : at + count] += factor * source[start : start + count], in whole tile widths."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        target, at, source, start, count, factor = data_pointers(context, builder, signature, values)
        step = count.type(TILE_COLUMNS)
        with cgutils.for_range(builder, builder.udiv(count, step)) as loop:
            lanes = builder.load(_lanes_at(builder, source, start, loop.index, step), align=4)
            _accumulate(builder, _lanes_at(builder, target, at, loop.index, step), factor, lanes)

    return numba.void(target, numba.int64, source, numba.int64, numba.int64, numba.float32), generate


@intrinsic
def _add_tile(
    typing: Any, c: Any, c_at: Any, a: Any, a_at: Any, a_steps: Any, b: Any, b_at: Any, width: Any, depth: Any
) -> Any:
    """c[i, j] += sum over k of a[i, k] * b[k, j], for one tile, which LLVM keeps in vector registers."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        c, c_at, a, a_at, a_steps, b, b_at, width, depth = data_pointers(context, builder, signature, values)
        row_step, depth_step = cgutils.unpack_tuple(builder, a_steps)
        rows = [width.type(row) for row in range(TILE_ROWS)]
        targets = [_lanes_at(builder, c, c_at, row, width) for row in rows]
        sums = [cgutils.alloca_once_value(builder, builder.load(target, align=4)) for target in targets]
        with cgutils.for_range(builder, depth) as loop:
            lanes = builder.load(_lanes_at(builder, b, b_at, loop.index, width), align=4)
            column = builder.add(a_at, builder.mul(loop.index, depth_step))
            for row, total in zip(rows, sums, strict=True):
                factor = builder.load(builder.gep(a, [builder.add(column, builder.mul(row, row_step))]))
                _accumulate(builder, total, factor, lanes)
        for target, total in zip(targets, sums, strict=True):
            builder.store(builder.load(total), target, align=4)

    index = numba.int64
    return numba.void(c, index, a, index, a_steps, b, index, index, index), generate


@_compiled
def _add_product(
    c: Array, a: Array, a_steps: tuple[int, int], b: Array, rows: int, width: int, depth: int
) -> None:
    """c [rows, width] += a [rows, depth] @ b [depth, width]. `a_steps` are the strides of a."""
    for column in range(0, width, TILE_COLUMNS):
        for row in range(0, rows, TILE_ROWS):
            _add_tile(c, row * width + column, a, row * a_steps[0], a_steps, b, column, width, depth)


@_compiled
def _nonzero(row: Array, places: Array) -> int:
    count = 0
    for index in range(len(row)):
        places[np.uint64(count)] = index
        count += row[index] != 0
    return count


@_compiled
def _activate(values: Array, relu: bool) -> None:
    if relu:
        for index in range(len(values)):
            values[index] = _F(0) if values[index] < 0 else values[index]
        return
    for index in range(len(values)):
        # Lambert's continued fraction for tanh, cut after nine terms: within 1e-5.
        x = _F(6.3) if values[index] > 6.3 else _F(-6.3) if values[index] < -6.3 else values[index]
        s = x * x
        above = _F(34459425) + s * (_F(4729725) + s * (_F(135135) + s * (_F(990) + s)))
        below = _F(34459425) + s * (_F(16216200) + s * (_F(945945) + s * (_F(13860) + s * _F(45))))
        values[index] = x * above / below


@_compiled
def transpose(weights: Array, transposed: Array, layers: Array) -> None:
    """torch keeps [output, input]; the forward pass wants [input, output]."""
    for at, _, inputs, outputs in layers:
        for first in range(0, outputs, 16):
            for column in range(inputs):
                for row in range(first, min(first + 16, outputs)):
                    source = np.uint64(at + row * inputs + column)
                    transposed[np.uint64(at + column * outputs + row)] = weights[source]


@_compiled
def forward(
    weights: Array,
    transposed: Array,
    layers: Array,
    relu: bool,
    x: Array,
    hidden: Array,
    out: Array,
    out_at: int,
) -> None:
    """Fill `hidden` [layer, padded rows * size] and the heads' columns of `out`. Zeros in `x` are skipped."""
    rows, depth, places = len(x), len(hidden), np.empty(x.shape[1] + 1, np.int64)
    for first in range(0, rows, _BLOCK_ROWS):
        count = min(_BLOCK_ROWS, rows - first)
        for layer in range(depth):
            at, bias, inputs, outputs = layers[layer]
            block = hidden[layer, first * outputs : (first + count) * outputs]
            block[:] = 0
            for row in range(count):
                _add_scaled(block, row * outputs, weights, bias, outputs, _F(1))
                for place in places[: _nonzero(x[first + row], places) if layer == 0 else 0]:
                    value = x[first + row, place]
                    _add_scaled(block, row * outputs, transposed, at + place * outputs, outputs, value)
            if layer:
                below = hidden[layer - 1, first * inputs :]
                _add_product(block, below, (inputs, 1), transposed[at:], count, outputs, inputs)
            _activate(block, relu)
        last, column = hidden[depth - 1], out_at
        for at, bias, inputs, outputs in layers[depth:]:
            for row in range(first, first + count):
                for output in range(outputs):
                    total = weights[bias + output]
                    for index in range(inputs):
                        weight = weights[np.uint64(at + output * inputs + index)]
                        total += weight * last[np.uint64(row * inputs + index)]
                    out[row, column + output] = total
            column += outputs


@_compiled
def backward(
    weights: Array,
    gradient: Array,
    layers: Array,
    relu: bool,
    x: Array,
    hidden: Array,
    slope: Array,
    out_at: int,
) -> None:
    """Add to `gradient`, given the loss's `slope` in each output of the latest `forward`."""
    rows, depth, places = len(x), len(hidden), np.empty(x.shape[1] + 1, np.int64)
    delta, earlier = np.zeros((2, _BLOCK_ROWS * layers[:depth, 3].max()), _F)
    first_layer = np.zeros(layers[0, 2] * layers[0, 3], _F)
    for first in range(0, rows, _BLOCK_ROWS):
        count, column = min(_BLOCK_ROWS, rows - first), out_at
        delta[:] = 0
        for at, bias, inputs, outputs in layers[depth:]:
            last = hidden[depth - 1]
            for row in range(count):
                for output in range(outputs):
                    factor = slope[first + row, column + output]
                    gradient[bias + output] += factor
                    _add_scaled(gradient, at + output * inputs, last, (first + row) * inputs, inputs, factor)
                    _add_scaled(delta, row * inputs, weights, at + output * inputs, inputs, factor)
            column += outputs
        for layer in range(depth - 1, -1, -1):
            at, bias, inputs, outputs = layers[layer]
            block = hidden[layer, first * outputs : (first + count) * outputs]
            for index in range(len(block)):
                delta[index] *= _F(block[index] > 0) if relu else _F(1) - block[index] * block[index]
            for row in range(count):
                _add_scaled(gradient, bias, delta, row * outputs, outputs, _F(1))
                for place in places[: _nonzero(x[first + row], places) if layer == 0 else 0]:
                    value = x[first + row, place]
                    _add_scaled(first_layer, place * outputs, delta, row * outputs, outputs, value)
            if layer:
                below = hidden[layer - 1, first * inputs :]
                _add_product(gradient[at:], delta, (1, outputs), below, outputs, inputs, count)
                earlier[:] = 0
                _add_product(earlier, delta, (outputs, 1), weights[at:], count, inputs, outputs)
                delta, earlier = earlier, delta
    at, _, inputs, outputs = layers[0]
    for output in range(outputs):
        for place in range(inputs):
            source = np.uint64(place * outputs + output)
            gradient[np.uint64(at + output * inputs + place)] += first_layer[source]


@_compiled
def _softmax(out: Array, masks: Array, row: int, probs: Array) -> float:
    """Fill `probs`, and give what to subtract from a legal logit for its log-probability."""
    highest, total = _F(-np.inf), _F(0)
    for choice in range(len(probs)):
        highest = max(highest, out[row, choice]) if masks[row, choice] else highest
    for choice in range(len(probs)):
        probs[choice] = np.exp(out[row, choice] - highest) if masks[row, choice] else 0
        total += probs[choice]
    for choice in range(len(probs)):
        probs[choice] /= total
    return highest + np.log(total)


@_compiled
def sample(out: Array, masks: Array, draws: Array) -> tuple[Array, Array]:
    """Give a legal choice for each row, and its log-probability. That is not finite if the mask is empty."""
    choices, log_probs = np.zeros(len(out), np.int64), np.empty(len(out), _F)
    probs = np.empty(masks.shape[1], _F)
    for row in range(len(out)):
        normalizer, left = _softmax(out, masks, row, probs), draws[row]
        for choice in range(len(probs)):
            if probs[choice] > 0 and left >= 0:
                choices[row], left = choice, left - probs[choice]
        log_probs[row] = out[row, choices[row]] - normalizer
    return choices, log_probs


@_compiled
def ppo_slope(
    out: Array,
    masks: Array,
    choices: Array,
    columns: tuple[Array, Array, Array, Array],
    clip: float,
    value_weight: float,
    entropy_weight: float,
) -> tuple[Array, Array]:
    """Give the slope of the mean loss in `out`, which is logits and then the value, and the `MEASURES`."""
    old_log_prob, advantage, target, weight = columns
    size, count = masks.shape[1], max(weight.sum(), 1.0)
    slope, means, probs = np.zeros_like(out), np.zeros(len(MEASURES)), np.empty(size, _F)
    for row in range(len(out)):
        share, normalizer, entropy = weight[row] / count, _softmax(out, masks, row, probs), 0.0
        for choice in range(size):
            entropy -= probs[choice] * (out[row, choice] - normalizer)
        log_ratio = out[row, choices[row]] - normalizer - old_log_prob[row]
        ratio = math.exp(min(log_ratio, 20.0))
        capped = min(ratio, 1 + clip) if advantage[row] > 0 else max(ratio, 1 - clip)
        pull = -advantage[row] * ratio if capped == ratio and log_ratio <= 20 else 0.0
        for choice in range(size):
            spread = probs[choice] * (out[row, choice] - normalizer + entropy)
            surprise = (choice == choices[row]) - probs[choice]
            slope[row, choice] = share * (pull * surprise + entropy_weight * spread)
        error = out[row, size] - target[row]
        slope[row, size] = share * value_weight * error
        policy_loss, value_loss = -advantage[row] * capped, error * error / 2
        loss = policy_loss + value_weight * value_loss - entropy_weight * entropy
        is_clipped = 1.0 * (abs(ratio - 1) > clip)
        measures = policy_loss, is_clipped, value_loss, entropy, loss, ratio - 1 - log_ratio
        for index in range(len(MEASURES)):
            means[index] += share * measures[index]
    return slope, means.astype(_F)
