"""The two action-value critics of soft actor-critic."""

from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from gameagents.models import EntryEncoder
from gameagents.specs import Vector

Tensors = dict[str, Tensor]
Layers = list[tuple[Tensor, Tensor]]
_relu_backward = torch.ops.aten.threshold_backward.grad_input


class _Flattened(nn.Module):
    def __init__(self, agent: Any) -> None:
        super().__init__()
        self._names = agent.network.entries
        self.encoders = nn.ModuleList(EntryEncoder(agent.observation_spec[name]) for name in self._names)

    def forward(self, inputs: Tensors) -> Tensor:
        parts = [encoder(inputs[name]) for name, encoder in zip(self._names, self.encoders, strict=True)]
        return parts[0] if len(parts) == 1 else torch.cat(parts, 1)


def _through(layers: Layers, rows: Tensor, inputs: list[Tensor]) -> Tensor:
    """Dense layers with ReLU between them. What each one reads is added to `inputs`."""
    for weight, bias in layers:
        inputs.append(rows.relu_() if inputs else rows)
        rows = rows.mm(weight).add_(bias)  # addmm would first copy the bias into every row
    return rows


class _TwinLayers(torch.autograd.Function):
    """Both critics' layers, with a backward pass that skips rows that have no slope.

    It adds to the weights' `grad` itself, unless `trained` is None. That argument also tells autograd so.
    """

    @staticmethod
    def forward(ctx: Any, rows: Tensor, twins: list[Layers], trained: Tensor | None) -> Tensor:
        ctx.twins, ctx.is_trained, ctx.inputs = twins, trained is not None, ([], [])
        return torch.stack([_through(own, rows, seen) for own, seen in zip(twins, ctx.inputs, strict=True)])

    @staticmethod
    def backward(ctx: Any, slopes: Tensor) -> tuple[Tensor | None, None, None]:
        total = torch.zeros_like(ctx.inputs[0][0]) if ctx.needs_input_grad[0] else None
        ones = slopes.new_ones(1, slopes.shape[1])
        for layers, inputs, slope in zip(ctx.twins, ctx.inputs, slopes, strict=True):
            # The policy follows only the lower critic, so each has a slope on about half of the rows.
            rows = None if ctx.is_trained else slope.any(1).nonzero()[:, 0]
            slope = slope if rows is None else slope.index_select(0, rows)
            for depth, (weight, bias) in reversed(list(enumerate(layers))):
                hidden = inputs[depth]
                if ctx.is_trained:
                    weight.grad.addmm_(hidden.T, slope)
                    bias.grad.addmm_(ones, slope)
                if depth or total is not None:
                    slope = nn.functional.linear(slope, weight)
                if depth:
                    hidden = hidden if rows is None else hidden.index_select(0, rows)
                    _relu_backward(slope, hidden, 0, grad_input=slope)
            if total is not None:
                total = total.add_(slope) if rows is None else total.index_add_(0, rows, slope)
        return total, None, None


class TwinCritics(nn.Module):
    """Two dense networks. Pictures and sets first pass one copy of the run's model."""

    def __init__(self, agent: Any, hidden: tuple[int, ...], action_size: int, choices: int) -> None:
        super().__init__()
        self._entries = agent.network.entries
        are_vectors = all(isinstance(agent.observation_spec.get(name), Vector) for name in self._entries)
        self.trunk = _Flattened(agent) if are_vectors else agent.build_trunk()
        sizes = [self.encode(agent.blank_inputs).shape[1] + action_size, *hidden, 1 + choices]
        shapes = list(pairwise(sizes))
        # As torch starts a linear layer.
        self.weights = nn.ParameterList((2 * torch.rand(shape) - 1) / shape[0] ** 0.5 for shape in 2 * shapes)
        self.biases = nn.ParameterList(
            (2 * torch.rand(1, after) - 1) / before**0.5 for before, after in 2 * shapes
        )
        layers = list(zip(self.weights, self.biases, strict=True))
        self.twins = [layers[: len(shapes)], layers[len(shapes) :]]

    def encode(self, inputs: Tensors) -> Tensor:
        features = self.trunk({name: inputs[name] for name in self._entries})
        return features if isinstance(features, Tensor) else features.vector

    def forward(self, rows: Tensor, frozen: bool = False) -> Tensor:
        """[critic, row, output], for encoded observations beside any continuous actions."""
        if torch.is_grad_enabled():
            rows = _TwinLayers.apply(rows, self.twins, None if frozen else self.twins[0][0][0])
        else:  # Keeping nothing lets the second critic reuse the first one's memory, while that is cached.
            rows = torch.stack([_through(layers, rows, []) for layers in self.twins])
        if rows.shape[2] == 1:
            return rows
        # Dueling (Wang et al. 2016), so that errors in the large common value favour no choice.
        value, advantages = rows[..., :1], rows[..., 1:]
        return value + advantages - advantages.mean(2, keepdim=True)
