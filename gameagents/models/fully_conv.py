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
)
from gameagents.models.patches import Detail, PatchEncoder, Patches, Stem
from gameagents.specs import ActionSpec, Entry, Image, Layers, ObservationSpec, Point, Vector

Stride = Annotated[int, Range(1, 16)]
Channels = Annotated[int, Range(1, 1024)]
Blocks = Annotated[int, Range(0, 64)]
Reach = Annotated[int, Range(0, 8)]
Salience = Annotated[float, Range(0, 100)]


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


class _Tower(nn.Module):
    """A strided stem, then residual blocks on its coarse grid."""

    def __init__(self, source: PatchEncoder, channels: int, blocks: int, context: int) -> None:
        super().__init__()
        self.stem = Stem(source, channels)
        self.context = initialized(nn.Linear(context, channels), 0.1) if context else None
        self.blocks = nn.Sequential(*(Residual(channels) for _ in range(blocks)))
        self.size = math.prod(source.grid) * channels

    def forward(self, patches: Patches, context: list[Tensor]) -> Tensor:
        cells = self.stem(patches)
        if self.context is not None:
            cells = cells.add_(self.context(torch.cat(context, 1))[:, None, None])
        return self.blocks(cells.relu_().permute(0, 3, 1, 2))


class FullyConv(nn.Module):
    """The fast form. It works on a grid `stride` times coarser, and point heads shuffle back to pixels.

    Beside that, one convolution that reaches `detail` pixels each way leads from the layers to each
    point head. An entry that no head points at gets the stem alone.
    """

    def __init__(
        self,
        observation_spec: ObservationSpec,
        action_spec: ActionSpec,
        *,
        stride: Stride = 4,
        channels: Channels = 32,
        blocks: Blocks = 3,
        hidden: Width = 128,
        detail: Reach | None = 2,
        salience: Salience = 0.0,
    ) -> None:
        super().__init__()
        spatial, vectors = split_entries(observation_spec, "fully_conv")
        self.entries = [*spatial, *vectors]
        self._spatial = list(spatial)
        pointers = {n: h for n, h in action_spec.heads.items() if isinstance(h, Point) and h.over in spatial}
        deep = {head.over for head in pointers.values()} or {self._spatial[0]}
        sources = {name: PatchEncoder(entry, stride) for name, entry in spatial.items()}
        self.sources = nn.ModuleList(sources.values())
        self.vectors = VectorInputs(vectors)
        deep_shape, shallow_shape = (channels, blocks, self.vectors.size), (max(1, channels // 4), 0, 0)
        towers = [_Tower(sources[name], *(deep_shape if name in deep else shallow_shape)) for name in sources]
        self.towers = nn.ModuleList(towers)
        size = sum(tower.size for tower in towers) + self.vectors.size
        self.dense = dense(size, [hidden])
        self.details = nn.ModuleList()
        self._detailed: dict[str, str] = {}
        for name, head in pointers.items():
            source = sources[str(head.over)]
            if detail is not None and (head.height, head.width) == (source.entry.height, source.entry.width):
                self.details.append(Detail(source, 2 * detail + 1, salience))
                self._detailed[name] = str(head.over)

    def forward(self, observation: Mapping[str, Tensor]) -> Features:
        vectors = self.vectors(observation)
        patches, maps = {}, {}
        for name, source, tower in zip(self._spatial, self.sources, self.towers, strict=True):
            patches[name] = source(observation[name])
            maps[name] = tower(patches[name], vectors)
        details = zip(self._detailed.items(), self.details, strict=True)
        logits = {head: detail(patches[entry]) for (head, entry), detail in details}
        parts = [*map(flatten_map, maps.values()), *vectors]
        return Features(self.dense(torch.cat([part.to(parts[0].dtype) for part in parts], 1)), maps, logits)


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
        encoders = [EntryEncoder(logarithmic(e), max_one_hot=5, blank_zero=True) for e in spatial.values()]
        self.encoders = nn.ModuleList(encoders)
        sizes, relu = [encoder.size for encoder in encoders], nn.ReLU(inplace=True)
        self.towers = nn.ModuleList(
            nn.Sequential(conv(size, 16, 5, padding=2), relu, conv(16, 32, 3, padding=1), relu)
            for size in sizes
        )
        channels = 32 * len(spatial) + self.vectors.size
        self.dense = dense(channels * math.prod(self._common_size), [hidden])

    def forward(self, observation: Mapping[str, Tensor]) -> Features:
        planes = [
            _resized(tower(channels_last(encoder(observation[name]))), self._common_size)
            for name, encoder, tower in zip(self._sizes, self.encoders, self.towers, strict=True)
        ]
        planes += [v[:, :, None, None].expand(-1, -1, *self._common_size) for v in self.vectors(observation)]
        by_pixel = [plane.permute(0, 2, 3, 1).to(planes[0].dtype) for plane in planes]
        state = torch.cat(by_pixel, 3).permute(0, 3, 1, 2)
        maps = {name: _resized(state, size) for name, size in self._sizes.items()}
        return Features(self.dense(flatten_map(state)), maps)


def _resized(maps: Tensor, size: tuple[int, int]) -> Tensor:
    """The paper has one resolution for screen and minimap. Here they may differ."""
    return maps if tuple(maps.shape[2:]) == size else functional.interpolate(maps, size)
