"""A FullyConv whose cost follows how much its pictures differ, whatever their resolution and layers.

It is an ordinary dense function of its inputs. A GPU and an exported graph compute it as such.
"""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Annotated, Any, ClassVar, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from gameagents.devices import constant
from gameagents.errors import InputError, unknown_name
from gameagents.limits import Range, Width
from gameagents.models.features import Features
from gameagents.models.fully_conv import Blocks, Channels, Salience, split_entries
from gameagents.models.layers import conv, initialized, runs_compiled
from gameagents.models.packing import PackedLayers
from gameagents.models.pixels import DensePixels, PackedPixels, Pixels, in_cell
from gameagents.models.rarity import log_counts
from gameagents.models.sparse_products import FeatureEmbedding, SparseMatrix
from gameagents.policy.actions import centres
from gameagents.policy.coarse_to_fine import CoarseToFine, Tiling
from gameagents.policy.policy import on_rows
from gameagents.specs import ActionSpec, Categorical, Feature, Image, Layers, ObservationSpec, Point

Grid = Annotated[int, Range(1, 64)]
_TERMS = 6  # of a quadratic in x and y
_MOMENTS = 4  # the first of those terms, which tell the pixels of a 2 x 2 cell apart
_POINTER_GAIN = 0.01  # so that a new policy follows its `salience` and `rarity` alone
_USUAL_GRID, _USUAL_BLOCKS = 8, 2


def _quadratic_basis(rows: int, columns: int) -> Tensor:
    """[place, term]: 1, x, y, xy, xx and yy. But for the first, they have mean 0 and a deviation near 1."""
    y, x = (torch.cartesian_prod(centres(rows), centres(columns)) * math.sqrt(3)).unbind(1)
    terms = torch.stack([x, y, x * y, x * x, y * y], 1)
    return functional.pad(terms - terms.mean(0), (1, 0), value=1.0)


@contextmanager
def _in_fp32(tensor: Tensor) -> Iterator[torch.dtype]:
    """Suspends autocast, and gives its type. In bf16, oneDNN compiles a kernel for each number of rows."""
    device = "cuda" if tensor.is_cuda else "cpu"
    if not torch.is_autocast_enabled(device):
        yield torch.float32
        return
    with torch.autocast(device, enabled=False):
        yield torch.get_autocast_dtype(device)


def _block(channels: int) -> nn.Module:
    """A residual block, with the identity in its weights, where adding it costs nothing."""
    layer = conv(channels, channels, 3, padding=1, gain=0.7)
    layer.weight.data[:, :, 1, 1] += torch.eye(channels)
    return nn.Sequential(layer, nn.ReLU(inplace=True))


class _View(NamedTuple):
    """One batch of an entry, as the point heads see it."""

    cells: Tensor
    """[batch, cell, channel]"""
    pixels: Pixels


class _Tower(nn.Module):
    """Embeds each pixel, sums the pixels of each cell, and convolves the cells."""

    def __init__(self, entry: Layers | Image, grid: int, channels: int, blocks: int, hidden: int) -> None:
        super().__init__()
        self._is_image = isinstance(entry, Image)
        features = entry.features if isinstance(entry, Layers) else (Feature("byte", 255),) * entry.channels
        self.tiling = tiling = Tiling(entry.height, entry.width, grid)
        (rows, columns), (tall, wide) = tiling.grid, tiling.cell_shape
        self._padded_tiling = Tiling(rows * tall, columns * wide, grid)
        self.embedding = FeatureEmbedding(features, channels)
        self.stem = initialized(nn.Linear(_MOMENTS * channels, channels, bias=False))
        self.blocks = nn.Sequential(*(_block(channels) for _ in range(blocks)))
        cells = tiling.cells
        self.flat = nn.Parameter(torch.randn(cells, channels * hidden) / (cells * channels) ** 0.5)
        self.smooth = nn.Parameter(torch.randn(_TERMS, channels * hidden) / (_TERMS * channels) ** 0.5)
        self.uniform = initialized(nn.Linear(channels, hidden, bias=False), 1.0)
        place_basis = _quadratic_basis(tall, wide)
        # A thing of half a cell counts alike at any resolution.
        moment_basis = place_basis[:, :_MOMENTS] * min(1.0, 12 / tiling.places)
        self.place_basis, self.moment_basis = constant(place_basis), constant(moment_basis.contiguous())
        self.cell_basis = constant(_quadratic_basis(rows, columns))

    def pack(self, values: Any) -> Any:
        if isinstance(values, PackedLayers) or not runs_compiled(values) or not len(values):
            return values
        return PackedLayers.of(self._padded(values), self._padded_tiling)

    def forward(self, values: Tensor | PackedLayers) -> tuple[_View, Tensor]:
        """Also gives the entry's part of the hidden layer."""
        values = self.pack(values)
        with _in_fp32(self.flat) as dtype:
            stem = self._from_packed if isinstance(values, PackedLayers) else self._from_dense
            cells, mean, pixels = stem(values, dtype)
            uniform = self.uniform(mean)
            # The smooth part learns sums and centres of mass for all cells at once.
            weight = self.flat.addmm(self.cell_basis, self.smooth, alpha=self.tiling.cells**-0.5)
        maps = self.blocks(cells.unflatten(1, self.tiling.grid).permute(0, 3, 1, 2))
        cells = maps.permute(0, 2, 3, 1).flatten(1, 2)
        return _View(cells, pixels), uniform + cells.flatten(1) @ weight.view(-1, uniform.shape[1])

    def _padded(self, values: Tensor) -> Tensor:
        layers = values.permute(0, 3, 1, 2) if self._is_image else values
        return functional.pad(layers, self.tiling.padding) if any(self.tiling.padding) else layers

    def _from_moments(self, moments: Tensor) -> Tensor:
        """On a log scale, so that a building that fills its cell does not outweigh a unit of one pixel."""
        return self.stem(moments).relu().log1p()

    def _from_dense(self, values: Tensor, dtype: torch.dtype) -> tuple[Tensor, Tensor, Pixels]:
        """Gives the cells' mean apart from them, as what is the same everywhere would drown the rest."""
        (rows, columns), (tall, wide) = self.tiling.grid, self.tiling.cell_shape
        layers = self._padded(values).unflatten(3, (columns, wide)).unflatten(2, (rows, tall))
        by_cell = layers.permute(0, 2, 4, 3, 5, 1).flatten(3, 4).flatten(1, 2)
        embedded = self.embedding(by_cell.flatten(0, 2)).relu()
        embedded = embedded.unflatten(0, (-1, self.tiling.cells, self.tiling.places))
        cells = self._from_moments((self.moment_basis.T @ embedded).flatten(2))
        mean = cells.mean(1)
        return (cells - mean[:, None]).to(dtype), mean, DensePixels(by_cell, embedded)

    def _from_packed(self, packed: PackedLayers, dtype: torch.dtype) -> tuple[Tensor, Tensor, Pixels]:
        colours = self.embedding(torch.from_numpy(packed.palette)).relu()
        moments = packed.moments(self.moment_basis) @ colours
        patches = self._from_moments(moments.view(len(packed.patches), -1))
        mean = packed.averaging() @ patches
        cells = packed.centring() @ torch.cat([patches, mean]).to(dtype)
        return cells.view(*packed.grids.shape, -1), mean, PackedPixels(packed, colours)


class _Pointer(nn.Module):
    """Chooses a cell and then a pixel, each by matching a query with what is there and with its position.

    The position's terms are quadratic, so a query can also ask for the surroundings of any point.
    """

    def __init__(
        self, channels: int, hidden: int, salience: float, rarity: float, pixel_gain: float, is_masked: bool
    ) -> None:
        super().__init__()
        self._is_masked, self._salience, self._rarity = is_masked, salience, rarity
        self._pixel_gain = pixel_gain
        # Features are positive where there is something. A query that could shun them all would learn from
        # one bad click on a friend to avoid foes too. So it becomes two: one that sums to 0, and a fixed one.
        centring = functional.pad(torch.eye(channels) - 1 / channels, (0, channels, 0, _TERMS))
        summing = functional.pad(torch.full((channels,), 4 / channels), (channels, 0))
        self.centring = constant(centring)
        self.summing = constant(summing)
        self.cell_query = initialized(nn.Linear(hidden, channels + _TERMS), _POINTER_GAIN)
        self.from_vector = initialized(nn.Linear(hidden, 2 * channels), 1.0)
        self.from_cell = initialized(nn.Linear(channels, 2 * channels, bias=False), 1.0)
        self.place_query = initialized(nn.Linear(2 * channels, channels + _TERMS), _POINTER_GAIN)
        self.pixel_query = initialized(nn.Linear(hidden, channels), _POINTER_GAIN) if pixel_gain else None

    def forward(
        self, tower: _Tower, view: _View, vector: Tensor, rows: Tensor | None
    ) -> Tensor | CoarseToFine:
        cells, wish = on_rows(view.cells, rows).float(), self.from_vector(vector)
        wanted = None if self.pixel_query is None else self.pixel_query(vector) * self._pixel_gain

        def place_logits(cell: Tensor | None) -> Tensor:
            pixels = view.pixels.embeddings(rows, cell)
            if cell is not None:
                query = self.place_query((self.from_cell(in_cell(cells, None, cell)) + wish).relu())
                logits = self._match(query, pixels, tower.place_basis)
            else:
                query = self.place_query((self.from_cell(cells) + wish[:, None]).relu())
                logits = self._match(query.flatten(0, 1), pixels.flatten(0, 1), tower.place_basis)
                logits = logits.unflatten(0, (-1, tower.tiling.cells))
            if wanted is not None:
                logits = logits + torch.bmm(pixels.flatten(1, -2), wanted[:, :, None]).view_as(logits)
            if self._rarity:
                logits = logits.sub(log_counts(view.pixels.colour_ids(rows, cell)), alpha=self._rarity)
            return logits

        cell_logits = self._match(self.cell_query(vector), cells, tower.cell_basis)
        if wanted is not None:
            cell_logits = cell_logits + view.pixels.cell_matches(rows, wanted, self._rarity)
        if self._rarity:
            cell_logits = cell_logits.sub(log_counts(view.pixels.patch_ids(rows)), alpha=self._rarity)
        pixels = CoarseToFine(cell_logits, place_logits, tower.tiling)
        return pixels.logits if self._is_masked else pixels

    def _match(self, query: Tensor, keys: Tensor, basis: Tensor) -> Tensor:
        channels = keys.shape[2]
        queries = torch.addmm(self.summing, query, self.centring).view(-1, 2, channels)
        match, total = torch.bmm(queries, keys.transpose(1, 2)).unbind(1)
        logits = match.add(total.tanh(), alpha=self._salience / 2) if self._salience else match
        return logits.addmm(query[:, channels:], basis.T, alpha=0.5)


class SparseFullyConv(nn.Module):
    """docs/models.md describes it. `grid` and `blocks` are one number, or numbers by entry."""

    network_settings: ClassVar = {"autoregressive": True, "last_action": True}

    def __init__(
        self,
        observation_spec: ObservationSpec,
        action_spec: ActionSpec,
        *,
        grid: Grid | Mapping[str, Grid] = _USUAL_GRID,
        blocks: Blocks | Mapping[str, Blocks] = _USUAL_BLOCKS,
        channels: Channels = 16,
        hidden: Width = 64,
        salience: Salience = 4.0,
        rarity: Annotated[float, Range(0, 10)] = 0.0,
        pixel_gain: Annotated[float, Range(0, 100)] = 0.0,
    ) -> None:
        super().__init__()
        spatial, vectors = split_entries(observation_spec, "sparse_fully_conv")
        grids = _by_entry("grid", grid, _USUAL_GRID, spatial)
        depths = _by_entry("blocks", blocks, _USUAL_BLOCKS, spatial)
        choices = [head for head in action_spec.heads.values() if isinstance(head, Categorical)]
        masks = {head.mask: head.size for head in choices if head.mask is not None and head.given is None}
        self._spatial, self._vectors, self._masks = list(spatial), list(vectors), list(masks)
        self.entries = [*spatial, *vectors, *masks]
        self.towers = nn.ModuleList(
            _Tower(entry, grids[name], channels, depths[name], hidden) for name, entry in spatial.items()
        )
        features = [f for entry in vectors.values() for f in entry.features or [Feature("")] * entry.size]
        self.vectors = FeatureEmbedding(features, hidden) if features else None
        self.masks = nn.ParameterList(torch.randn(size, hidden) * 0.1 for size in masks.values())
        self.norm = nn.LayerNorm(hidden)
        self.dense = initialized(nn.Linear(hidden, hidden), 1.0)
        sizes: dict[str | None, Any] = {name: (entry.height, entry.width) for name, entry in spatial.items()}
        points = {name: head for name, head in action_spec.heads.items() if isinstance(head, Point)}
        pointed = {name: h for name, h in points.items() if sizes.get(h.over) == (h.height, h.width)}
        self._pointed = {name: self._spatial.index(str(head.over)) for name, head in pointed.items()}
        self.pointers = nn.ModuleList(
            _Pointer(channels, hidden, salience, rarity, pixel_gain, bool(head.mask))
            for head in pointed.values()
        )

    def pack(self, observation: Mapping[str, Tensor]) -> dict[str, Any]:
        towers: Any = self.towers
        return {name: towers[index].pack(observation[name]) for index, name in enumerate(self._spatial)}

    def forward(self, observation: Mapping[str, Tensor]) -> Features:
        seen = [tower(observation[name]) for name, tower in zip(self._spatial, self.towers, strict=True)]
        views, (total, *parts) = zip(*seen, strict=True)
        with _in_fp32(total):
            if self.vectors is not None:
                joined = torch.cat([observation[name].float() for name in self._vectors], 1)
                parts.append(self.vectors(joined))
            parts += map(_embedded_mask, (observation[name] for name in self._masks), self.masks)
            vector = self.norm(sum(parts, total)).relu()
            vector = vector + self.dense(vector).relu()
        pairs = zip(self._pointed.items(), self.pointers, strict=True)
        heads = {name: partial(pointer, self.towers[index], views[index]) for (name, index), pointer in pairs}
        return Features(vector, heads=heads)


def _embedded_mask(mask: Tensor, table: Tensor) -> Tensor:
    """The sum of the rows of the legal choices."""
    return (SparseMatrix.of_mask(mask.contiguous().numpy()) if runs_compiled(mask) else mask.float()) @ table


def _by_entry(setting: str, value: int | Mapping[str, int], usual: int, entries: Mapping) -> dict[str, int]:
    if isinstance(value, int):
        return dict.fromkeys(entries, value)
    if unknown := set(value) - set(entries):
        raise InputError(f"sparse_fully_conv.{setting}: {unknown_name('entry', min(unknown), entries)}")
    return dict.fromkeys(entries, usual) | dict(value)
