"""FullyConv, which keeps the layout of the screen from the layers to the point heads.

Vinyals et al. 2017, "StarCraft II: A New Challenge for Reinforcement Learning", section 4.3.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated

import torch
from torch import Tensor, nn
from torch.nn import functional

from gameagents.errors import InputError
from gameagents.limits import Range, Width
from gameagents.models.encoding import EntryEncoder
from gameagents.models.features import Features
from gameagents.models.layers import (
    Residual,
    channels_last,
    conv,
    dense,
    flatten_map,
    initialized,
    wide_dense,
)
from gameagents.specs import ActionSpec, Entry, Image, Layers, ObservationSpec, Point, Vector


def split_entries(spec: ObservationSpec, model: str) -> tuple[dict[str, Layers | Image], dict[str, Vector]]:
    """The spatial entries, largest first, and the vectors."""
    spatial = {name: entry for name, entry in spec.items() if isinstance(entry, Layers | Image)}
    if not spatial:
        raise InputError(f"run.model: {model} needs layers or an image, which this game lacks. Try 'auto'.")
    by_size = sorted(spatial.items(), key=lambda item: -item[1].height * item[1].width)
    return dict(by_size), {name: entry for name, entry in spec.items() if isinstance(entry, Vector)}


def logarithmic(entry: Entry) -> Entry:
    """The paper puts every scalar on a log scale."""
    if not isinstance(entry, Layers | Vector):
        return entry
    return replace(entry, features=tuple(replace(f, logarithmic=not f.categorical) for f in entry.features))


class VectorInputs(nn.Module):
    """All the vectors, encoded and joined."""

    def __init__(self, entries: Mapping[str, Entry]) -> None:
        super().__init__()
        self.names = list(entries)
        self.encoders = nn.ModuleList(EntryEncoder(entry) for entry in entries.values())
        self.size = sum(encoder.size for encoder in self.encoders)  # type: ignore[misc]

    def forward(self, observation: Mapping[str, Tensor]) -> list[Tensor]:
        return [encoder(observation[name]) for name, encoder in zip(self.names, self.encoders, strict=True)]


class PatchStem(nn.Module):
    """A convolution whose kernel is its stride, giving [batch, row, column, channel].

    Feature layers are mostly empty, and an empty patch gives just the bias. So on the CPU only the
    other patches are encoded and multiplied.
    """

    def __init__(self, entry: Layers | Image, stride: int, channels: int) -> None:
        super().__init__()
        self.encoder = EntryEncoder(entry, blank_zero=True)
        self.grid = math.ceil(entry.height / stride), math.ceil(entry.width / stride)
        self._stride = stride
        self._padding = (0, -entry.width % stride, 0, -entry.height % stride)
        # Few pixels of a patch are lit, so the usual scale, meant for dense inputs, would be too faint.
        gain = stride if isinstance(entry, Layers) else 1
        self.linear = initialized(nn.Linear(self.encoder.size * stride**2, channels), gain)

    def forward(self, values: Tensor) -> Tensor:
        encode = self.encoder.features
        if encode is None or not values.is_cpu or torch.compiler.is_exporting():
            return self.linear(self._patches(self._padded(self.encoder(values))).flatten(3))
        values = self._padded(values)
        (rows, columns), stride = self.grid, self._stride
        strips = values.ne(0).view(torch.uint8).amax(1).view(-1, stride, columns * stride).amax(1)
        lit = strips.view(-1, stride).amax(1).nonzero().squeeze(1)
        patches = self._patches(values)[lit // (rows * columns), lit // columns % rows, lit % columns]
        # In bf16, oneDNN would compile a kernel for each new number of patches.
        dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else torch.float32
        with torch.autocast("cpu", enabled=False):
            cells = self.linear(encode(patches).flatten(1)).to(dtype)
        blank = self.linear.bias.to(cells.dtype).expand(len(values) * rows * columns, -1)
        return blank.index_copy(0, lit, cells).view(-1, rows, columns, cells.shape[1])

    def _padded(self, layers: Tensor) -> Tensor:
        return functional.pad(layers, self._padding) if any(self._padding) else layers

    def _patches(self, layers: Tensor) -> Tensor:
        """[batch, row, column, layer, row in the patch, column in the patch]."""
        (rows, columns), stride = self.grid, self._stride
        return layers.unflatten(3, (columns, stride)).unflatten(2, (rows, stride)).permute(0, 2, 4, 1, 3, 5)


class _Tower(nn.Module):
    """A strided stem, then residual blocks on its coarse grid."""

    def __init__(self, entry: Layers | Image, stride: int, channels: int, blocks: int, context: int) -> None:
        super().__init__()
        self.stem = PatchStem(entry, stride, channels)
        self.context = initialized(nn.Linear(context, channels), 0.1) if context else None
        self.blocks = nn.Sequential(*(Residual(channels) for _ in range(blocks)))
        self.size = math.prod(self.stem.grid) * channels

    def forward(self, layers: Tensor, context: list[Tensor]) -> Tensor:
        cells = self.stem(layers)
        if self.context is not None:
            cells = cells.add_(self.context(torch.cat(context, 1))[:, None, None])
        return self.blocks(cells.relu_().permute(0, 3, 1, 2))


class FullyConv(nn.Module):
    """The fast form. It works on a grid `stride` times coarser, and point heads shuffle back to pixels.

    An entry that no head points at gets the stem alone.
    """

    def __init__(
        self,
        observation_spec: ObservationSpec,
        action_spec: ActionSpec,
        *,
        stride: Annotated[int, Range(1, 16)] = 4,
        channels: Annotated[int, Range(1, 1024)] = 32,
        blocks: Annotated[int, Range(0, 64)] = 3,
        hidden: Width = 128,
    ) -> None:
        super().__init__()
        spatial, vectors = split_entries(observation_spec, "fully_conv")
        self.entries = [*spatial, *vectors]
        self._spatial = list(spatial)
        targets = {head.over for head in action_spec.heads.values() if isinstance(head, Point)}
        targets = targets & set(spatial) or {self._spatial[0]}
        self.vectors = VectorInputs(vectors)
        self.towers = nn.ModuleList(
            _Tower(entry, stride, channels, blocks, self.vectors.size)
            if name in targets
            else _Tower(entry, stride, max(1, channels // 4), 0, 0)
            for name, entry in spatial.items()
        )
        self.dense = wide_dense(sum(tower.size for tower in self.towers) + self.vectors.size, hidden)  # type: ignore[misc]

    def forward(self, observation: Mapping[str, Tensor]) -> Features:
        vectors = self.vectors(observation)
        maps = {
            name: tower(observation[name], vectors)
            for name, tower in zip(self._spatial, self.towers, strict=True)
        }
        parts = [*map(flatten_map, maps.values()), *vectors]
        return Features(self.dense(torch.cat([part.to(parts[0].dtype) for part in parts], 1)), maps)


class PaperFullyConv(nn.Module):
    """The form of the paper: two convolutions an entry at full resolution, joined with the vectors."""

    def __init__(
        self, observation_spec: ObservationSpec, action_spec: ActionSpec, *, hidden: Width = 256
    ) -> None:
        super().__init__()
        spatial, vectors = split_entries(observation_spec, "fully_conv_paper")
        self.entries = [*spatial, *vectors]
        self._sizes = {name: (entry.height, entry.width) for name, entry in spatial.items()}
        self._common_size = next(iter(self._sizes.values()))
        self.vectors = VectorInputs({name: logarithmic(entry) for name, entry in vectors.items()})
        self.encoders = nn.ModuleList(
            EntryEncoder(logarithmic(entry), max_one_hot=5, blank_zero=True) for entry in spatial.values()
        )
        self.towers = nn.ModuleList(
            nn.Sequential(
                conv(encoder.size, 16, 5, padding=2), nn.ReLU(), conv(16, 32, 3, padding=1), nn.ReLU()
            )  # type: ignore[arg-type]
            for encoder in self.encoders
        )
        channels = 32 * len(spatial) + self.vectors.size
        self.dense = dense(channels * math.prod(self._common_size), [hidden])

    def forward(self, observation: Mapping[str, Tensor]) -> Features:
        planes = [
            _resized(tower(channels_last(encoder(observation[name]))), self._common_size)
            for name, encoder, tower in zip(self._sizes, self.encoders, self.towers, strict=True)
        ]
        planes += [
            vector[:, :, None, None].expand(-1, -1, *self._common_size)
            for vector in self.vectors(observation)
        ]
        state = torch.cat([plane.permute(0, 2, 3, 1).to(planes[0].dtype) for plane in planes], 3).permute(
            0, 3, 1, 2
        )
        maps = {name: _resized(state, size) for name, size in self._sizes.items()}
        return Features(self.dense(flatten_map(state)), maps)


def _resized(maps: Tensor, size: tuple[int, int]) -> Tensor:
    """The paper has one resolution for screen and minimap. Here they may differ."""
    return maps if tuple(maps.shape[2:]) == size else functional.interpolate(maps, size)
