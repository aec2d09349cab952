"""Compiled loops that find the distinct pixels and patches of pictures, and build sparse matrices.

Indices are unsigned where it matters, as numba tests each signed one for being negative. The loops call
few of numpy's functions, each of which takes long to compile.
"""

import math

import numpy as np

from gameagents.compiling import cached_kernel

Array = np.ndarray
_kernel = cached_kernel(error_model="numpy")
_MIXER = np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio


@_kernel
def distinct_rows(rows: Array) -> tuple[Array, Array]:
    """Each row's index among the distinct ones, and where each of those first appears. `rows` is uint32."""
    count, width = rows.shape
    bits = 4
    while 1 << bits < 2 * count:
        bits += 1
    slots = np.zeros(1 << bits, np.uint32)
    ids, firsts = np.empty(count, np.uint32), np.empty(count, np.uint32)
    factors, state, found = np.empty(width, np.uint32), _MIXER, 0
    for column in range(width):
        state = (state ^ (state >> np.uint64(29))) * _MIXER
        factors[column] = (state >> np.uint64(32)) | np.uint64(1)
    for index in range(count):
        key = np.uint64(0)
        for column in range(width):
            key += np.uint64(rows[index, column]) * np.uint64(factors[column])
        slot = ((key ^ (key >> np.uint64(32))) * _MIXER) >> np.uint64(64 - bits)
        while slots[slot]:  # which holds an id plus 1
            known, difference = firsts[slots[slot] - np.uint64(1)], np.uint64(0)
            for column in range(width):
                difference |= rows[known, column] ^ rows[index, column]
            if not difference:
                break
            slot = (slot + np.uint64(1)) & np.uint64(len(slots) - 1)
        if not slots[slot]:
            firsts[found] = index
            found += 1
            slots[slot] = found
        ids[index] = slots[slot] - 1
    return ids, firsts[:found]


@_kernel
def list_changes(
    frames: Array,
    background: Array,
    differences: Array,
    words: Array,
    pixels: Array,
    values: Array,
    ends: Array,
) -> None:
    """Lists the pixels that differ from the background, their values, and where each frame's end.

    `differences` and `words` are the same zeros, as pixels and as uint64.
    """
    count, layers, size = frames.shape
    in_a_word, found = np.uint64(len(differences) // len(words)), np.uint64(0)
    for index in range(count):
        for layer in range(layers):
            for pixel in range(size):
                differences[pixel] |= frames[index, layer, pixel] ^ background[layer, pixel]
        for word in range(len(words)):
            if words[word]:
                for at in range(np.uint64(word) * in_a_word, np.uint64(word + 1) * in_a_word):
                    if differences[at]:
                        pixels[found] = at
                        for layer in range(layers):
                            values[found, layer] = frames[index, layer, at]
                        found += np.uint64(1)
                words[word] = 0
        ends[index] = found


@_kernel
def paint_patches(
    background: Array, pixels: Array, colours: Array, ends: Array, cell_of: Array, place_of: Array, cells: int
) -> tuple[Array, Array]:
    """Gives grids, and their patches: the background's, and a painted copy for each cell that differs."""
    places = len(background) // cells
    patches = np.empty((cells + min(len(pixels), len(ends) * cells), places), np.uint32)
    for pixel in range(len(background)):
        patches[cell_of[pixel], place_of[pixel]] = background[pixel]
    grids, found, start = np.empty((len(ends), cells), np.uint32), cells, np.uint64(0)
    for frame in range(len(ends)):
        for cell in range(cells):
            grids[frame, cell] = cell
        for index in range(start, ends[frame]):
            changed = cell_of[pixels[index]]
            if grids[frame, changed] == changed:
                for place in range(places):
                    patches[found, place] = patches[changed, place]
                grids[frame, changed] = found
                found += 1
            patches[grids[frame, changed], place_of[pixels[index]]] = colours[index]
        start = ends[frame]
    return grids, patches[:found]


@_kernel
def looked_up(table: Array, ids: Array) -> Array:
    """`table[ids]`, without numpy's conversion of the ids to 64 bits."""
    result = np.empty(ids.shape, np.uint32)
    for row in range(ids.shape[0]):
        for column in range(ids.shape[1]):
            result[row, column] = table[ids[row, column]]
    return result


@_kernel
def renumbered(ids: Array, rows: Array, count: int) -> tuple[Array, Array]:
    """Takes some rows of ids below `count`, and counts anew those that occur. Gives them, and the old ids."""
    new_ids, old_ids, found = np.zeros(count, np.uint32), np.empty(count, np.int64), 0
    result = np.empty((len(rows), ids.shape[1]), np.uint32)
    for index in range(len(rows)):
        for column in range(ids.shape[1]):
            old = ids[rows[index], column]
            if not new_ids[old]:  # which holds an id plus 1
                new_ids[old], old_ids[found] = found + 1, old
                found += 1
            result[index, column] = new_ids[old] - 1
    return result, old_ids[:found]


@_kernel
def moment_rows(patches: Array, basis: Array, colours: int) -> tuple[Array, Array, Array]:
    """A sparse matrix [patch * moment, colour]: the sum of `basis` [place, moment] where the colour lies."""
    (count, places), moments = patches.shape, basis.shape[1]
    offsets = np.empty(count * moments + 1, np.int32)
    columns = np.empty(patches.size * moments, np.int32)
    weights = np.empty(patches.size * moments, np.float32)
    before = np.zeros((places + 1, moments))  # the sums before each place, so that a run costs one step
    for place in range(places):
        for moment in range(moments):
            before[place + 1, moment] = before[place, moment] + basis[place, moment]
    slots, present = np.zeros(colours, np.uint32), np.empty(places, np.uint32)
    sums, filled = np.zeros((places, moments)), 0
    for patch in range(count):
        found = start = 0
        for end in range(1, places + 1):
            colour = patches[patch, np.uint64(start)]
            if end < places and patches[patch, np.uint64(end)] == colour:
                continue
            if not slots[colour]:  # which holds a slot plus 1
                slots[colour], present[found] = found + 1, colour
                found += 1
            for moment in range(moments):
                sums[slots[colour] - np.uint64(1), moment] += before[end, moment] - before[start, moment]
            start = end
        for moment in range(moments):
            offsets[patch * moments + moment] = filled
            for slot in range(found):
                at = np.uint64(filled + slot)
                columns[at], weights[at] = present[slot], sums[slot, moment]
                sums[slot, moment] = 0
            filled += found
        for slot in range(found):
            slots[present[slot]] = 0
    offsets[-1] = filled
    return offsets, columns[:filled], weights[:filled]


@_kernel
def transposed(offsets: Array, columns: Array, weights: Array, width: int) -> tuple[Array, Array, Array]:
    """Of a matrix in compressed sparse rows, by a counting sort."""
    starts = np.zeros(width + 2, np.int32)
    for column in columns:
        starts[np.uint64(column + 2)] += 1
    for column in range(width):
        starts[column + 2] += starts[column + 1]
    rows, sorted_weights = np.empty(len(columns), np.int32), np.empty(len(columns), np.float32)
    for row in range(len(offsets) - 1):
        for index in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
            slot = np.uint64(columns[index] + 1)
            at = np.uint64(starts[slot])
            rows[at], sorted_weights[at] = row, weights[index]
            starts[slot] += 1
    return starts[:-1], rows, sorted_weights


@_kernel
def centring_rows(grids: Array, patches: int) -> tuple[Array, Array, Array]:
    """The sparse matrix of `PackedLayers.centring`."""
    columns, weights = np.empty(2 * grids.size, np.int32), np.empty(2 * grids.size, np.float32)
    for frame in range(grids.shape[0]):
        for cell in range(grids.shape[1]):
            at = np.uint64(2 * (frame * grids.shape[1] + cell))
            columns[at], weights[at] = grids[frame, cell], 1
            columns[at + np.uint64(1)], weights[at + np.uint64(1)] = patches + frame, -1
    offsets = np.empty(grids.size + 1, np.int32)
    for row in range(len(offsets)):
        offsets[row] = 2 * row
    return offsets, columns, weights


@_kernel
def cell_rows(
    grids: Array, starts: Array, colours: Array, weights: Array, count: int
) -> tuple[Array, Array, Array, Array, Array]:
    """Lists the pairs of a frame and a colour that it shows, as two arrays.

    Then turns the sparse [patch, colour] of width `count` into [frame * cell, pair], whose rows sum to 1.
    """
    offsets = np.zeros(grids.size + 1, np.int32)
    for cell, patch in enumerate(grids.flat):
        offsets[cell + 1] = offsets[cell] + starts[patch + 1] - starts[patch]
    columns, shares = np.empty(offsets[-1], np.int32), np.empty(offsets[-1], np.float32)
    frames, shown = np.empty(offsets[-1], np.int32), np.empty(offsets[-1], np.int32)
    pair_of, found, filled = np.zeros(count, np.int32), 0, 0  # which holds a pair plus 1
    for frame in range(len(grids)):
        earlier = found
        for patch in grids[frame]:
            total = np.float32(0)
            for index in range(starts[patch], starts[patch + 1]):
                total += weights[index]
            for index in range(starts[patch], starts[patch + 1]):
                colour = colours[index]
                if pair_of[colour] <= earlier:
                    frames[found], shown[found], pair_of[colour] = frame, colour, found + 1
                    found += 1
                columns[filled], shares[filled] = pair_of[colour] - 1, weights[index] / total
                filled += 1
    return frames[:found], shown[:found], offsets, columns, shares


@_kernel
def feature_rows(
    values: Array, first_rows: Array, highest: Array, factors: Array, is_logarithmic: Array
) -> tuple[Array, Array, Array]:
    """The sparse matrix that takes a `FeatureEmbedding`'s table to its result."""
    offsets, filled = np.zeros(len(values) + 1, np.int32), 0
    columns, weights = np.empty(values.size, np.int32), np.empty(values.size, np.float32)
    for row in range(len(values)):
        for feature in range(values.shape[1]):
            value = values[row, feature]
            if highest[feature] and value > 0:
                category = int(min(max(value, 1), highest[feature]))
                columns[filled], weights[filled] = first_rows[feature] + category - 1, 1
                filled += 1
            elif not highest[feature] and value != 0:
                if is_logarithmic[feature]:
                    value = math.copysign(math.log1p(abs(value)), value)
                columns[filled], weights[filled] = first_rows[feature], value * factors[feature]
                filled += 1
        offsets[row + 1] = filled
    return offsets, columns[:filled], weights[:filled]


@_kernel
def row_counts(ids: Array) -> Array:
    """For each id, how often its row holds it."""
    highest = np.uint32(0)
    for value in ids.flat:
        highest = max(highest, value)
    counts, tally = np.empty(ids.shape, np.float32), np.zeros(highest + 1, np.float32)
    for row in range(len(ids)):
        for value in ids[row]:
            tally[value] += 1
        for column in range(ids.shape[1]):
            counts[row, column] = tally[ids[row, column]]
        for value in ids[row]:
            tally[value] = 0
    return counts
