"""Compiled passes through a stack of dense layers.

Weights and gradients are flat arrays. A row of `layers` gives the offsets of a layer's weights and
biases, and its input and output sizes; hidden layers come first, then heads. All that the passes call
is in this file, because numba's cache notices edits only to a function's own.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import binding, ir
from numba.core import cgutils

from gameagents.compiling import cached_kernel, data_pointers

Array = np.ndarray
_HAS_AVX512 = binding.get_host_cpu_features().get("avx512f")
# As large a tile, and as long a strip of a row, as the vector registers hold. No result depends on them.
TILE_ROWS, _TILE_COLUMNS, _STRIP_COLUMNS = (8, 32, 128) if _HAS_AVX512 else (4, 16, 64)
LEAST_COLUMNS = 32
"""The widths of layers are multiples of this."""
PADDING = 16
"""Follows each row of a scratch matrix. Rows a power of two apart would crowd into few sets of the cache."""
_RUN = 32 if _HAS_AVX512 else 64  # factors that are tested for zero at once. Their strips fill 16 kB.
_BLOCK_ROWS = 128  # so that a block's activations stay in the cache
_F = np.float32
# For each literal argument, numba would compile the callee once more.
_ONE: Any = np.int64(1)
_YES: Any = np.bool_(True)
intrinsic: Any = numba.extending.intrinsic

# All of fastmath but the assumption of finite numbers, so that a divergence still shows.
compiled = cached_kernel(error_model="numpy", fastmath={"reassoc", "contract", "arcp", "nsz"})


def _lanes_at(builder: Any, data: Any, start: Any, index: Any, step: Any, count: int = _TILE_COLUMNS) -> Any:
    address = builder.gep(data, [builder.add(start, builder.mul(index, step))])
    return builder.bitcast(address, ir.VectorType(ir.FloatType(), count).as_pointer())


def _accumulate(builder: Any, total: Any, factor: Any, lanes: Any) -> None:
    """*total += factor * lanes."""
    first = builder.insert_element(ir.Constant(lanes.type, None), factor, ir.IntType(32)(0))
    zeros = ir.Constant(ir.VectorType(ir.IntType(32), lanes.type.count), None)
    everywhere = builder.shuffle_vector(first, first, zeros)
    product = builder.fmul(everywhere, lanes, flags=["contract"])
    builder.store(builder.fadd(builder.load(total, align=4), product, flags=["contract"]), total, align=4)


@intrinsic
def _nonzero_bits(typing: Any, values: Any, at: Any) -> Any:
    """A bit for each of the `_RUN` values from `at` on, which is set unless the value is zero."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values, at = data_pointers(context, builder, signature, arguments)
        lanes = builder.load(_lanes_at(builder, values, at, at.type(0), at.type(0), _RUN), align=4)
        bits = builder.bitcast(builder.fcmp_unordered("!=", lanes, lanes.type(None)), ir.IntType(_RUN))
        return builder.zext(bits, at.type)

    return numba.int64(values, numba.int64), generate


def _strip_adder(columns: int) -> Any:
    @intrinsic
    def add_strip(
        typing: Any,
        c: Any,
        c_at: Any,
        a: Any,
        a_at: Any,
        a_step: Any,
        b: Any,
        b_at: Any,
        b_step: Any,
        bits: Any,
    ) -> Any:
        """c[j] += sum of a[k] * b[k, j] over the k whose bit is set. At least one is."""

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
            c, c_at, a, a_at, a_step, b, b_at, b_step, bits = data_pointers(
                context, builder, signature, values
            )
            target = _lanes_at(builder, c, c_at, bits.type(0), bits.type(0), columns)
            total = cgutils.alloca_once_value(builder, builder.load(target, align=4))
            bits_left = cgutils.alloca_once_value(builder, bits)
            loop, after = builder.append_basic_block(), builder.append_basic_block()
            builder.branch(loop)
            builder.position_at_end(loop)
            left = builder.load(bits_left)
            lowest = builder.cttz(left, cgutils.true_bit)
            factor = builder.load(builder.gep(a, [builder.add(a_at, builder.mul(lowest, a_step))]))
            lanes = builder.load(_lanes_at(builder, b, b_at, lowest, b_step, columns), align=4)
            _accumulate(builder, total, factor, lanes)
            left = builder.and_(left, builder.sub(left, left.type(1)))
            builder.store(left, bits_left)
            builder.cbranch(cgutils.is_not_null(builder, left), loop, after)
            builder.position_at_end(after)
            builder.store(builder.load(total), target, align=4)

        index = numba.int64
        return numba.void(c, index, a, index, index, b, index, index, index), generate

    return add_strip


_add_long_strip, _add_short_strip = _strip_adder(_STRIP_COLUMNS), _strip_adder(LEAST_COLUMNS)


@intrinsic
def _add_tile(
    typing: Any, c: Any, c_at: Any, a: Any, a_at: Any, b: Any, b_at: Any, steps: Any, depth: Any
) -> Any:
    """c[i, j] += sum over k of a[i, k] * b[k, j], for one tile, which LLVM keeps in vector registers."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        c, c_at, a, a_at, b, b_at, steps, depth = data_pointers(context, builder, signature, values)
        c_step, row_step, depth_step, b_step = cgutils.unpack_tuple(builder, steps)
        rows = [depth.type(row) for row in range(TILE_ROWS)]
        targets = [_lanes_at(builder, c, c_at, row, c_step) for row in rows]
        sums = [cgutils.alloca_once_value(builder, builder.load(target, align=4)) for target in targets]
        with cgutils.for_range(builder, depth) as loop:
            lanes = builder.load(_lanes_at(builder, b, b_at, loop.index, b_step), align=4)
            column = builder.add(a_at, builder.mul(loop.index, depth_step))
            for row, total in zip(rows, sums, strict=True):
                factor = builder.load(builder.gep(a, [builder.add(column, builder.mul(row, row_step))]))
                _accumulate(builder, total, factor, lanes)
        for target, total in zip(targets, sums, strict=True):
            builder.store(builder.load(total), target, align=4)

    index = numba.int64
    return numba.void(c, index, a, index, b, index, numba.types.UniTuple(index, 4), index), generate


@compiled
def _add_product(
    c: Array, a: Array, b: Array, steps: tuple[int, int, int, int], shape: tuple[int, int, int], sparse: bool
) -> None:
    """c [row, column] += a [row, depth] @ b [depth, column], for a `shape` of (rows, columns, depth).

    `steps` are the strides of c's rows, of a's rows and depth, of which one is 1, and of b's depth. With
    `sparse` the zeros of a are skipped, and without it the rows are rounded up to whole tiles.
    """
    (c_step, row_step, depth_step, b_step), (rows, columns, depth) = steps, shape
    if not sparse:
        for column in range(0, columns, _TILE_COLUMNS):
            for row in range(0, rows, TILE_ROWS):
                _add_tile(c, row * c_step + column, a, row * row_step, b, column, steps, depth)
        return
    bits, is_wide = np.empty(rows, np.int64), columns % _STRIP_COLUMNS == 0
    for first in range(0, depth, _RUN):
        start = first * depth_step
        if depth_step == 1 and first + _RUN <= depth:
            for row in range(rows):
                bits[row] = _nonzero_bits(a, start + row * row_step)
        else:
            _find_nonzero(a[start:], row_step, depth_step, min(_RUN, depth - first), bits)
        for column in range(0, columns, _STRIP_COLUMNS if is_wide else LEAST_COLUMNS):
            for row in range(rows):
                c_at, a_at, b_at = row * c_step + column, start + row * row_step, first * b_step + column
                if bits[row] and is_wide:
                    _add_long_strip(c, c_at, a, a_at, depth_step, b, b_at, b_step, bits[row])
                elif bits[row]:
                    _add_short_strip(c, c_at, a, a_at, depth_step, b, b_at, b_step, bits[row])


@compiled
def _find_nonzero(a: Array, row_step: int, depth_step: int, depth: int, bits: Array) -> None:
    """As `_nonzero_bits`, for all the rows at once."""
    bits[:] = 0
    for index in range(depth):
        for row in range(len(bits)):
            bits[row] |= 1 << index if a[np.uint64(index * depth_step + row * row_step)] != 0 else 0


@compiled
def _zeros(count: int) -> Array:
    """They start on a cache line, as numba's own arrays need not."""
    spare = np.zeros(count + PADDING, _F)
    return spare[(64 - spare.ctypes.data % 64) // 4 :][:count]


@compiled
def _add_rows(target: Array, source: Array, step: int, rows: int, columns: int) -> None:
    for row in range(rows):
        for column in range(columns):
            target[column] += source[np.uint64(row * step + column)]


@compiled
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


@compiled
def _add_transposed(target: Array, target_step: int, source: Array, source_step: int, shape: Any) -> None:
    """`shape` is that of the source."""
    rows, columns = shape
    for first in range(0, rows, 16):
        for column in range(columns):
            for row in range(first, min(first + 16, rows)):
                target[np.uint64(column * target_step + row)] += source[np.uint64(row * source_step + column)]


@compiled
def copy_weights(weights: Array, copies: Array, layers: Array) -> None:
    """Fill `copies` with padded matrices, at twice their offsets: [input, output], and [output, input]."""
    for layer in range(len(layers)):
        at, _, inputs, outputs = layers[layer]
        copies[0, 2 * at : 2 * at + inputs * (outputs + PADDING)] = 0
        _add_transposed(copies[0, 2 * at :], outputs + PADDING, weights[at:], inputs, (outputs, inputs))
        for row in range(outputs if layer else 0):
            for column in range(inputs):
                place = np.uint64(2 * at + row * (inputs + PADDING) + column)
                copies[1, place] = weights[np.uint64(at + row * inputs + column)]


@compiled
def forward(
    weights: Array, copies: Array, layers: Array, relu: bool, x: Array, hidden: Array, out: Array, out_at: int
) -> None:
    """Fill `hidden` [layer, padded rows] and the heads' columns of `out`."""
    rows, depth = len(x), len(hidden)
    for first in range(0, rows, _BLOCK_ROWS):
        count, below, below_step = min(_BLOCK_ROWS, rows - first), x[first:].reshape(-1), x.shape[1]
        for layer in range(depth):
            at, bias, inputs, outputs = layers[layer]
            step = outputs + PADDING
            block = hidden[layer, first * step : (first + count) * step]
            for row in range(count):
                for index in range(outputs):
                    block[np.uint64(row * step + index)] = weights[np.uint64(bias + index)]
            sparse = layer == 0 or (relu and outputs % _STRIP_COLUMNS == 0)
            shape = count, outputs, inputs
            _add_product(block, below, copies[0, 2 * at :], (step, below_step, _ONE, step), shape, sparse)
            _activate(block, relu)
            below, below_step = block, step
        column = out_at
        for at, bias, inputs, outputs in layers[depth:]:
            for row in range(count):
                for output in range(outputs):
                    total = weights[bias + output]
                    for index in range(inputs):
                        weight = weights[np.uint64(at + output * inputs + index)]
                        total += weight * below[np.uint64(row * below_step + index)]
                    out[first + row, column + output] = total
            column += outputs


@compiled
def _usually_on(block: Array, rows: int, units: int, outputs: int) -> Array:
    """1 for each ReLU that is on in most rows. None counts if they save less work than the `outputs` cost."""
    on = np.zeros(units, _F)
    for row in range(rows):
        for unit in range(units):
            on[unit] += _F(block[np.uint64(row * (units + PADDING) + unit)] > 0)
    saved = _F(0)
    for unit in range(units):
        saved += max(_F(0), 2 * on[unit] - rows)
    for unit in range(units):
        on[unit] = 2 * on[unit] > rows and saved > outputs * rows
    return on


@compiled
def _through_activation(delta: Array, block: Array, rows: int, relu: bool, less: Array, bias: Array) -> None:
    """Add `delta` times the activation's slope to `bias`. Then multiply it by that slope minus `less`."""
    for row in range(rows):
        for unit in range(len(less)):
            place = np.uint64(row * (len(less) + PADDING) + unit)
            slope = _F(block[place] > 0) if relu else _F(1) - block[place] * block[place]
            bias[unit] += delta[place] * slope
            delta[place] *= slope - less[unit]


@compiled
def backward(
    weights: Array,
    copies: Array,
    gradient: Array,
    layers: Array,
    relu: bool,
    x: Array,
    hidden: Array,
    slope: Array,
    out_at: int,
) -> None:
    """Add to `gradient`, given the loss's `slope` in each output of the latest `forward`.

    The last ReLUs that are usually on are taken as always on. That makes a linear `shortcut` from the heads
    to the layer before, which costs little. What is left to correct is mostly zeros, which are skipped.
    """
    rows, depth, slopes = len(x), len(hidden), slope.shape[1]
    widest, heads = layers[:depth, 3].max(), layers[depth:, 3].sum()
    delta, earlier = _zeros(_BLOCK_ROWS * (widest + PADDING)), _zeros(_BLOCK_ROWS * (widest + PADDING))
    first_layer, none = _zeros(layers[0, 2] * (layers[0, 3] + PADDING)), _zeros(widest)
    top_at, _, fed, top = layers[depth - 1]
    linear = none[:top]
    if relu and depth > 1:
        linear = _usually_on(hidden[depth - 1], min(_BLOCK_ROWS, rows), top, heads)
    ranks = heads if linear.max() else 0
    to_linear, shortcut, shortcut_gradient = _zeros(heads * top), _zeros(ranks * fed), _zeros(ranks * fed)
    head = 0
    for at, _, _, outputs in layers[depth:]:
        for index in range(outputs * top):
            to_linear[head * top + index] = weights[at + index] * linear[index % top]
        head += outputs
    _add_product(shortcut, to_linear, weights[top_at:], (fed, top, _ONE, fed), (ranks, fed, top), _YES)
    for first in range(0, rows, _BLOCK_ROWS):
        count, step = min(_BLOCK_ROWS, rows - first), top + PADDING
        own = all_heads = slope[first:].reshape(-1)[out_at:]
        delta[:] = 0
        for at, bias, _, outputs in layers[depth:]:
            last = hidden[depth - 1, first * step :]
            _add_rows(gradient[bias:], own, slopes, count, outputs)
            _add_product(gradient[at:], own, last, (top, _ONE, slopes, step), (outputs, top, count), _YES)
            _add_product(delta, own, weights[at:], (step, slopes, _ONE, top), (count, top, outputs), _YES)
            own = own[outputs:]
        for layer in range(depth - 1, -1, -1):
            at, bias, inputs, outputs = layers[layer]
            step, below_step, is_top = outputs + PADDING, inputs + PADDING, layer == depth - 1
            less = linear if is_top else none[:outputs]
            _through_activation(delta, hidden[layer, first * step :], count, relu, less, gradient[bias:])
            if layer == 0:
                steps, shape = (step, _ONE, inputs, step), (inputs, outputs, count)
                _add_product(first_layer, x[first:].reshape(-1), delta, steps, shape, _YES)
                break
            below, sparse = hidden[layer - 1, first * below_step :], relu and inputs % _STRIP_COLUMNS == 0
            steps, shape = (inputs, _ONE, step, below_step), (outputs, inputs, count)
            _add_product(gradient[at:], delta, below, steps, shape, sparse)
            earlier[:] = 0
            steps, shape = (below_step, step, _ONE, below_step), (count, inputs, outputs)
            _add_product(earlier, delta, copies[1, 2 * at :], steps, shape, sparse)
            if is_top and ranks:
                steps, shape = (fed, _ONE, slopes, below_step), (ranks, fed, count)
                _add_product(shortcut_gradient, all_heads, below, steps, shape, _YES)
                steps, shape = (below_step, slopes, _ONE, fed), (count, fed, ranks)
                _add_product(earlier, all_heads, shortcut, steps, shape, _YES)
            delta, earlier = earlier, delta
    _add_product(
        gradient[top_at:], to_linear, shortcut_gradient, (fed, _ONE, top, fed), (top, fed, ranks), _YES
    )
    at, _, inputs, outputs = layers[0]
    _add_transposed(gradient[at:], inputs, first_layer, outputs + PADDING, (inputs, outputs))
