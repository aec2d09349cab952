"""What the models share that point at a few places: the ring of directions, and a query a function."""

import math

import torch
from torch import Tensor, nn

from gameagents.models.layers import initialized
from gameagents.specs import ActionSpec, Point


def ring(directions: int, radius: float) -> Tensor:
    """[2, direction]: x and y offsets, evenly spread."""
    angles = torch.arange(directions) * (2 * math.pi / max(directions, 1))
    return radius * torch.stack([angles.cos(), angles.sin()])


def pixel_indices(positions: Tensor, grid: Point) -> Tensor:
    """From [batch, 2, place] to [batch, place]. A position off the grid goes to its edge."""
    x, y = positions.round().unbind(1)
    return (y.clamp(0, grid.height - 1) * grid.width + x.clamp(0, grid.width - 1)).long()


def on_top(pixels: Tensor, shown: Tensor) -> Tensor:
    """Of the places shown on one pixel keep the last, just as a click hits the unit that is drawn on top."""
    order = torch.arange(pixels.shape[1], device=pixels.device)
    covers = (pixels[:, :, None] == pixels[:, None]) & shown[:, None] & (order > order[:, None])
    return shown & ~covers.any(2)


def heads_on(grid: Point, spec: ActionSpec) -> list[str]:
    """The point heads that share `grid`, and that nothing masks or conditions."""
    return [
        name
        for name, head in spec.heads.items()
        if isinstance(head, Point)
        and (head.over, head.size, head.mask, head.given) == (grid.over, grid.size, None, None)
    ]


class PerFunction(nn.Module):
    """A linear layer of its own for each function that uses a head, as moving and attacking aim apart."""

    slots: Tensor

    def __init__(self, spec: ActionSpec, head: str, size: int, outputs: int, gain: float) -> None:
        super().__init__()
        users = torch.tensor(spec.users(head) or [True])
        self.register_buffer("slots", (users.cumsum(0) - 1).clamp(min=0), persistent=False)
        self._outputs = outputs
        self.out = initialized(nn.Linear(size, max(int(users.sum()), 1) * outputs), gain)

    def forward(self, vector: Tensor, function: Tensor | None) -> Tensor:
        every = self.out(vector).unflatten(1, (-1, self._outputs))
        if function is None or every.shape[1] == 1:
            return every[:, 0]
        return every.gather(1, self.slots[function][:, None, None].expand(-1, 1, self._outputs)).squeeze(1)
