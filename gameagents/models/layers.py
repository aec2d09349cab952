"""Small building blocks."""

import math
from collections.abc import Sequence
from typing import Literal, TypeVar

import torch
from torch import Tensor, nn

Activation = Literal["relu", "tanh"]
Layer = TypeVar("Layer", nn.Linear, nn.Conv1d, nn.Conv2d)


def initialized(layer: Layer, gain: float = math.sqrt(2)) -> Layer:
    """Normal weights that scale a signal by `gain`, and no bias."""
    nn.init.normal_(layer.weight, std=gain / math.sqrt(max(1, layer.weight[0].numel())))
    if layer.bias is not None:
        nn.init.zeros_(layer.bias)
    return layer


def dense(size: int, hidden: Sequence[int], activation: Activation = "relu") -> nn.Sequential:
    """Linear layers of the `hidden` sizes for an input of `size`, each with its activation."""
    layers: list[nn.Module] = []
    for before, after in zip([size, *hidden], hidden, strict=False):
        if activation == "relu":
            layers += [initialized(nn.Linear(before, after)), nn.ReLU(inplace=True)]
        else:
            layers += [initialized(nn.Linear(before, after), 1.0), nn.Tanh()]
    return nn.Sequential(*layers)


def conv(
    before: int, after: int, kernel: int, stride: int = 1, padding: int = 0, gain: float = math.sqrt(2)
) -> nn.Conv2d:
    layer = initialized(nn.Conv2d(before, after, kernel, stride, padding), gain)
    return layer.to(memory_format=torch.channels_last)  # type: ignore[call-overload]


class Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.conv = conv(channels, channels, 3, padding=1, gain=0.7)

    def forward(self, maps: Tensor) -> Tensor:
        return self.conv(maps).add_(maps).relu_()


def channels_last(maps: Tensor) -> Tensor:
    """The same [batch, channel, row, column], in the order in memory that convolutions are fastest on."""
    return maps.contiguous(memory_format=torch.channels_last)


def flatten_map(maps: Tensor) -> Tensor:
    return maps.permute(0, 2, 3, 1).flatten(1)


def runs_compiled(tensor: torch.Tensor) -> bool:
    """Whether a numba kernel may stand in for torch: neither a GPU nor an exported graph can run one."""
    return tensor.is_cpu and not torch.compiler.is_exporting()
