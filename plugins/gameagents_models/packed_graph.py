"""The compiled backend of `PaddedGraph`, for the CPU. It holds only the nodes and edges that exist."""

import math

import numba
import numpy as np
import torch
from torch import Tensor

from gameagents.compiling import cached_kernel
from gameagents_models.edges import Dots, Spread
from gameagents_models.graph import GEOMETRY, GROUPS, NO_COLUMN, RELATIONS, SLIGHT, SPAN, Layout

_kernel = cached_kernel(error_model="numpy", fastmath={"nnan", "nsz", "arcp"})
_PROBE = -1  # in place of a group


class PackedGraph:
    def __init__(self, entities: Tensor, layout: Layout) -> None:
        table = entities.float().contiguous().numpy()
        games, classes, columns = len(table), GROUPS + len(layout.kinds), len(layout.columns)
        most = games * (table.shape[1] + layout.probes.shape[1])
        census = np.zeros((games, classes, 1 + 3 * columns), np.float32)
        inputs = np.empty((most, classes + 2 * columns + GEOMETRY), np.float32)
        positions, groups = np.empty((2, most), np.float32), np.empty(most, np.int64)
        centres, starts = np.zeros((games, GROUPS, 2), np.float32), np.zeros(games + 1, np.int64)
        _list_nodes(table, layout, census, centres, inputs, positions, groups, starts)
        self._nodes, counts = int(starts[-1]), np.diff(starts)
        _locate(layout, census, centres, positions, starts, inputs)
        self.inputs, self.census = (
            torch.from_numpy(inputs[: self._nodes]),
            torch.from_numpy(census).flatten(1),
        )

        weights, *self._edges = _relate(
            layout, census, centres, positions, groups, starts, int(counts @ counts)
        )
        shares, *self._memberships = _share(groups, starts)
        self._weights, self._shares = torch.from_numpy(weights), torch.from_numpy(shares)
        pixels = np.zeros((games, max(counts.max(initial=0), 1)), np.int64)
        valid, slots = np.zeros(pixels.shape, bool), np.empty(self._nodes, np.int64)
        _place(layout, positions, starts, pixels, valid, slots)
        self.pixels, self.valid, self._slots = map(torch.from_numpy, (pixels, valid, slots))
        self._owners = np.repeat(np.arange(games, dtype=np.uint32), counts)

    def pass_messages(self, messages: Tensor) -> Tensor:
        received = Spread.apply(self._weights, messages.float(), *self._edges, self._nodes * RELATIONS)
        return received.view(self._nodes, RELATIONS * messages.shape[1])

    def pool(self, keys: Tensor) -> Tensor:
        games = len(self.census)
        return Spread.apply(self._shares, keys, *self._memberships, games * GROUPS).view(games, -1)

    def match(self, keys: Tensor, query: Tensor) -> Tensor:
        scores = Dots.apply(keys, query, np.arange(self._nodes, dtype=np.uint32), self._owners)
        return scores.new_zeros(self.pixels.numel()).index_copy_(0, self._slots, scores).view_as(self.pixels)


@_kernel
def _list_nodes(
    table: np.ndarray,
    layout: Layout,
    census: np.ndarray,
    centres: np.ndarray,
    inputs: np.ndarray,
    positions: np.ndarray,
    groups: np.ndarray,
    starts: np.ndarray,
) -> None:
    """Take the census, and give each node its position, its group and the traits among its inputs."""
    kinds, targets, columns, scales = layout.kinds, layout.targets, layout.columns, layout.scales
    logarithmic, probes, classes = layout.logarithmic, layout.probes, census.shape[1]
    node = 0
    for game in range(len(table)):
        for row in range(table.shape[1]):
            if table[game, row, 0] != 0:
                group = _group(table, game, row, layout.owner, layout.own_value, layout.focus)
                census[game, group, 0] += 1
                centres[game, group, 0] += table[game, row, layout.x]
                centres[game, group, 1] += table[game, row, layout.y]
        for group in range(GROUPS):
            for axis in range(2):
                centres[game, group, axis] /= max(census[game, group, 0], 1)
        for probe in range(probes.shape[1] if census[game, 0, 0] else 0):
            for trait in range(classes + 2 * len(columns)):
                inputs[node, trait] = 0
            for axis in range(2):
                positions[axis, node] = centres[game, 0, axis] + probes[axis, probe]
            groups[node] = _PROBE
            node += 1
        first_entity = node
        for row in range(table.shape[1]):
            kind = table[game, row, 0]
            if kind == 0:
                continue
            group, kind_class = _group(table, game, row, layout.owner, layout.own_value, layout.focus), 0
            for index in range(len(kinds)):
                if kind == kinds[index]:
                    kind_class = GROUPS + index
                    census[game, kind_class, 0] += 1
            for trait in range(classes):
                inputs[node, trait] = trait == group or (trait >= GROUPS and trait == kind_class)
            for index in range(len(columns)):
                raw, scale = table[game, row, columns[index]], scales[index]
                scalar = raw / scale
                if logarithmic[index]:
                    scalar = math.copysign(math.log1p(abs(raw)), raw) / math.log1p(scale)
                inputs[node, classes + index] = scalar
                for turn in range(2 if kind_class else 1):
                    counted = kind_class if turn else group
                    census[game, counted, 1 + index] += scalar
                    census[game, counted, 1 + len(columns) + index] += raw > 0
                    census[game, counted, 1 + 2 * len(columns) + index] += raw < scale
            positions[0, node], positions[1, node] = table[game, row, layout.x], table[game, row, layout.y]
            groups[node] = group
            wanted = len(targets) == 0
            for index in range(len(targets)):
                wanted |= kind == targets[index]
            node += wanted
        starts[game + 1] = node
        for entity in range(first_entity, node):
            for index in range(len(columns)):
                mean = census[game, groups[entity], 1 + index] / census[game, groups[entity], 0]
                deviation = inputs[entity, classes + index] - mean
                inputs[entity, classes + len(columns) + index] = deviation / (abs(deviation) + SLIGHT)


@numba.njit(inline="always")
def _group(table: np.ndarray, game: int, row: int, owner: int, own_value: float, focus: int) -> int:
    own = (owner == NO_COLUMN) | (table[game, row, owner] == own_value)
    return 2 - own - (own & ((focus == NO_COLUMN) | (table[game, row, focus] != 0)))


@_kernel
def _locate(
    layout: Layout,
    census: np.ndarray,
    centres: np.ndarray,
    positions: np.ndarray,
    starts: np.ndarray,
    inputs: np.ndarray,
) -> None:
    """Fill in the geometry, which ends each row of `inputs`."""
    scale, first = np.float32(SPAN / max(layout.width, layout.height)), inputs.shape[1] - GEOMETRY
    one, two = np.float32(1), np.float32(2)
    for game in range(len(census)):
        line_x = (centres[game, GROUPS - 1, 0] - centres[game, 0, 0]) * scale
        line_y = (centres[game, GROUPS - 1, 1] - centres[game, 0, 1]) * scale
        shrink = (census[game, GROUPS - 1, 0] > 0) / (math.sqrt(line_x * line_x + line_y * line_y) + 1e-3)
        for node in range(starts[game], starts[game + 1]):
            for axis in range(2):
                inputs[node, first + axis] = positions[axis, node] * scale - SPAN / 2
            for group in range(GROUPS):
                exists, column = min(census[game, group, 0], one), first + 2 + group
                x = (positions[0, node] - centres[game, group, 0]) * scale * exists
                y = (positions[1, node] - centres[game, group, 1]) * scale * exists
                distance = math.sqrt(x * x + y * y)
                inputs[node, column], inputs[node, column + GROUPS] = x, y
                inputs[node, column + 2 * GROUPS] = distance
                inputs[node, column + 3 * GROUPS] = (
                    two * exists / ((one + two * distance) * (one + two * distance))
                )
            x, y, last = inputs[node, first + 2], inputs[node, first + 2 + GROUPS], first + GEOMETRY - 1
            across = (y * line_x - x * line_y) * shrink
            inputs[node, last - 2] = (x * line_x + y * line_y) * shrink
            inputs[node, last - 1], inputs[node, last] = across, abs(across)


@_kernel
def _relate(
    layout: Layout,
    census: np.ndarray,
    centres: np.ndarray,
    positions: np.ndarray,
    groups: np.ndarray,
    starts: np.ndarray,
    pairs: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each edge's weight, its receiver and relation, and its sender."""
    weights = np.empty(RELATIONS * pairs + 1, np.float32)
    to, source = np.empty(len(weights), np.uint32), np.empty(len(weights), np.uint32)
    zero, one, near, way = (
        np.float32(0),
        np.float32(1),
        np.float32(layout.reach**-2),
        np.float32(layout.berth**-2),
    )
    gaps, detours, edge = np.empty(starts[-1], np.float32), np.empty(starts[-1], np.float32), np.uint64(0)
    for game in range(len(census)):
        first, end, has_focus = starts[game], starts[game + 1], census[game, 0, 0] > 0
        while first < end and groups[first] == _PROBE:
            first += 1
        focus_x, focus_y = centres[game, 0, 0], centres[game, 0, 1]
        others_x, others_y = positions[0, first:end], positions[1, first:end]
        for receiver in range(starts[game], end):
            x, y = positions[0, receiver] - focus_x, positions[1, receiver] - focus_y
            inverse = one / (x * x + y * y + np.float32(1e-3))
            for other in range(len(others_x)):
                other_x, other_y = others_x[other] - focus_x, others_y[other] - focus_y
                share = min(max((x * other_x + y * other_y) * inverse, zero), one)
                gap_x, gap_y, detour_x, detour_y = (
                    other_x - x,
                    other_y - y,
                    other_x - share * x,
                    other_y - share * y,
                )
                gaps[other] = (gap_x * gap_x + gap_y * gap_y) * near
                detours[other] = (detour_x * detour_x + detour_y * detour_y) * way
            # Each edge is written, and kept by moving on, as no processor can predict which are.
            for other in range(len(others_x)):
                weights[edge], to[edge], source[edge] = gaps[other], RELATIONS * receiver, first + other
                edge += np.uint64(gaps[other] < one)
            for other in range(len(others_x) if has_focus else 0):
                weights[edge], to[edge], source[edge] = (
                    detours[other],
                    RELATIONS * receiver + 1,
                    first + other,
                )
                edge += np.uint64(detours[other] < one)
    for index in range(edge):
        closeness = one - math.sqrt(weights[index])
        weights[index] = closeness * closeness
    return weights[:edge], to[:edge], source[:edge]


@_kernel
def _share(groups: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Edges from each entity to the mean of its game's group."""
    shares, sizes = np.empty(starts[-1], np.float32), np.zeros(len(starts) * GROUPS, np.float32)
    to, source = np.empty(len(shares), np.uint32), np.empty(len(shares), np.uint32)
    edge = 0
    for game in range(len(starts) - 1):
        for node in range(starts[game], starts[game + 1]):
            if groups[node] != _PROBE:
                to[edge], source[edge] = game * GROUPS + groups[node], node
                sizes[to[edge]] += 1
                edge += 1
    for index in range(edge):
        shares[index] = 1 / sizes[to[index]]
    return shares[:edge], to[:edge], source[:edge]


@_kernel
def _place(
    layout: Layout,
    positions: np.ndarray,
    starts: np.ndarray,
    pixels: np.ndarray,
    valid: np.ndarray,
    slots: np.ndarray,
) -> None:
    taken_in = np.full(layout.width * layout.height, -1, np.int32)
    for game in range(len(pixels)):
        for node in range(starts[game + 1] - 1, starts[game] - 1, -1):
            x = min(max(int(np.rint(positions[0, node])), 0), layout.width - 1)
            y = min(max(int(np.rint(positions[1, node])), 0), layout.height - 1)
            place, pixel = node - starts[game], y * layout.width + x
            pixels[game, place], valid[game, place] = pixel, taken_in[pixel] != game
            taken_in[pixel], slots[node] = game, game * pixels.shape[1] + place
