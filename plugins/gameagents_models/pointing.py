"""What the models share that point at a few places: the ring of directions, and a query a function."""

import math

import torch
from torch import Tensor, nn

from gameagents.models import initialized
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


class Query(nn.Module):
    """What a head looks for in the places' keys. Each function has its own, as moves and attacks differ."""

    slots: Tensor

    def __init__(self, spec: ActionSpec, head: str, size: int, width: int) -> None:
        super().__init__()
        users = torch.tensor(spec.users(head) or [True])
        self.register_buffer("slots", (users.cumsum(0) - 1).clamp(min=0), persistent=False)
        self._width = width
        self.out = initialized(nn.Linear(size, max(int(users.sum()), 1) * (width + 1)), 0.02)

    def forward(self, vector: Tensor, function: Tensor | None) -> tuple[Tensor, Tensor]:
        """The query, [batch, width], and how far all places are favoured over open ground, [batch, 1]."""
        every = self.out(vector).unflatten(1, (-1, self._width + 1))
        if function is not None and every.shape[1] > 1:
            every = every.gather(1, self.slots[function][:, None, None].expand(-1, 1, self._width + 1))
        wanted, favour = every[:, 0].split([self._width, 1], 1)
        return wanted, favour
