"""Convolutions over feature layers that skip what is empty.

Feature layers are mostly empty, and an empty pixel encodes to zeros. So on the CPU only the patches
that hold something are encoded and multiplied. The results equal those of plain convolutions.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from gameagents.devices import constant
from gameagents.models.encoding import EntryEncoder
from gameagents.models.layers import initialized, runs_compiled
from gameagents.specs import Image, Layers


class Patches(NamedTuple):
    encoded: Tensor
    """[patch, channel * row * column] if there are `places`, else [batch, channel, row, column]."""
    places: tuple[Tensor, Tensor, Tensor] | None
    """The batch index, and the row and column on the coarse grid, of each patch."""
    batch: int


class PatchEncoder(nn.Module):
    def __init__(self, entry: Layers | Image, stride: int) -> None:
        super().__init__()
        self.encoder = EntryEncoder(entry, blank_zero=True)
        self.entry = entry
        self.stride = stride
        self.grid = math.ceil(entry.height / stride), math.ceil(entry.width / stride)
        self._padding = (0, -entry.width % stride, 0, -entry.height % stride)

    def forward(self, values: Tensor) -> Patches:
        encode = self.encoder.features
        if encode is None or not runs_compiled(values):
            return Patches(self._padded(self.encoder(values)), None, values.shape[0])
        values = self._padded(values)
        (rows, columns), stride = self.grid, self.stride
        strips = values.bool().view(torch.uint8).amax(1).reshape(-1, stride, columns * stride).amax(1)
        batch, row, column = strips.view(-1, rows, columns, stride).amax(3).nonzero(as_tuple=True)
        by_cell = values.unflatten(3, (columns, stride)).unflatten(2, (rows, stride))
        patches = by_cell[batch, :, row, :, column]
        return Patches(encode(patches).flatten(1), (batch, row, column), len(values))

    def _padded(self, layers: Tensor) -> Tensor:
        return functional.pad(layers, self._padding) if any(self._padding) else layers


class Stem(nn.Module):
    """A convolution whose kernel is its stride. It gives [batch, row, column, channel]."""

    def __init__(self, source: PatchEncoder, channels: int) -> None:
        super().__init__()
        self._grid, self._stride = source.grid, source.stride
        # Few pixels of a patch are lit, so the usual scale, meant for dense inputs, would be too faint.
        gain = source.stride if isinstance(source.entry, Layers) else 1
        self.linear = initialized(nn.Linear(source.encoder.size * source.stride**2, channels), gain)

    def forward(self, patches: Patches) -> Tensor:
        weight, bias = self.linear.weight, self.linear.bias
        if patches.places is None:
            kernel = weight.unflatten(1, (-1, self._stride, self._stride))
            return functional.conv2d(patches.encoded, kernel, bias, self._stride).permute(0, 2, 3, 1)
        dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else torch.float32
        # In bf16, oneDNN would compile a kernel for each new number of patches.
        with torch.autocast("cpu", enabled=False):
            cells = self.linear(patches.encoded).to(dtype)
        return bias.to(dtype).expand(patches.batch, *self._grid, -1).index_put(patches.places, cells)


class Detail(nn.Module):
    """One convolution from the layers straight to a point head's logits, [batch, row * column].

    The coarse grid must learn each position within a cell separately. This learns "the middle of that
    thing" once for all of them.
    """

    offsets: Tensor

    def __init__(self, source: PatchEncoder, side: int, salience: float = 0.0) -> None:
        super().__init__()
        channels, stride = source.encoder.size, source.stride
        self.kernel = nn.Parameter(torch.full((1, channels, side, side), salience / side**2))
        self._stride, self._rim = stride, side // 2
        self._size = source.entry.height, source.entry.width
        self._canvas = [cells * stride + side - 1 for cells in source.grid]
        # Which weight carries each pixel of a patch to each pixel around it, counted from 1; 0 for none.
        pixels = torch.eye(channels * stride**2, dtype=torch.float64).view(-1, channels, stride, stride)
        numbered = torch.arange(1, self.kernel.numel() + 1, dtype=torch.float64).view_as(self.kernel)
        spread = functional.conv2d(pixels, numbered, padding=side - 1).flatten(1).round().long()
        around = torch.arange(stride + side - 1)
        self.spread = constant(spread)
        self.offsets = constant((around[:, None] * self._canvas[1] + around).flatten())

    def forward(self, patches: Patches) -> Tensor:
        (height, width), rim = self._size, self._rim
        if patches.places is None:
            logits = functional.conv2d(patches.encoded, self.kernel, padding=rim)
            return logits[:, 0, :height, :width].flatten(1)
        batch, row, column = patches.places
        corners = (batch * self._canvas[0] + row * self._stride) * self._canvas[1] + column * self._stride
        matrix = functional.pad(self.kernel.flatten(), (1, 0)).gather(0, self.spread.flatten())
        with torch.autocast("cpu", enabled=False):
            logits = patches.encoded @ matrix.view_as(self.spread)
        canvas = logits.new_zeros(patches.batch * math.prod(self._canvas))
        canvas.scatter_add_(0, (corners[:, None] + self.offsets).flatten(), logits.flatten())
        return canvas.view(-1, *self._canvas)[:, rim : rim + height, rim : rim + width].flatten(1)
