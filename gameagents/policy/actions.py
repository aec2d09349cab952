"""Actions as inputs of a network."""

import torch
from torch import Tensor, nn

from gameagents.devices import constant
from gameagents.policy.policy import Tensors, usage_table
from gameagents.specs import ActionSpec, Boolean, Categorical, Feature, Point, Real, Vector


class ChoiceNumbers(nn.Module):
    """Gives a choice as `size` numbers, of about -1 to 1. A point becomes x, y and 1."""

    def __init__(self, head: Point | Boolean | Real) -> None:
        super().__init__()
        self._head = head
        self.size = 3 if isinstance(head, Point) else head.size
        if isinstance(head, Point):
            y, x = torch.cartesian_prod(centres(head.height), centres(head.width)).unbind(1)
            table = torch.stack([x, y, torch.ones_like(x)], 1)
        elif isinstance(head, Real):
            bounds = torch.tensor([head.low, head.high], dtype=torch.float32)
            largest = bounds.abs().amax(0)
            table = torch.cat([bounds, torch.where((largest > 0) & (largest < 1e6), largest, 1.0)[None]])
        else:
            table = torch.tensor([[0.0], [1.0], [1.0]])
        self.table = constant(table)

    def forward(self, choice: Tensor) -> Tensor:
        if isinstance(self._head, Point):
            return self.table.index_select(0, choice)
        low, high, scale = self.table.unbind()
        return choice.float().clamp(low, high) / scale


def centres(count: int) -> Tensor:
    """Of so many equal parts of [-1, 1]."""
    return (2 * torch.arange(count) + 1) / count - 1


class ActionEncoder(nn.Module):
    """Turns whole actions into rows of `entry`. A head that is not in use gives zeros."""

    def __init__(self, spec: ActionSpec) -> None:
        super().__init__()
        self._function_head = spec.function_head
        self._categorical = [name for name, head in spec.heads.items() if isinstance(head, Categorical)]
        numbers = {name: ChoiceNumbers(h) for name, h in spec.heads.items() if not isinstance(h, Categorical)}
        self._others, self.numbers = list(numbers), nn.ModuleList(numbers.values())
        features = [Feature(name, spec.heads[name].size + 1, categorical=True) for name in self._categorical]
        features += [Feature(name) for name, part in numbers.items() for _ in range(part.size)]
        self.entry = Vector(len(features), tuple(features))
        heads = [list(spec.heads).index(feature.name) for feature in features]
        self.usage = constant(usage_table(spec)[heads].T.float().contiguous())

    def forward(self, actions: Tensors) -> Tensor:
        parts = [part(actions[name]) for name, part in zip(self._others, self.numbers, strict=True)]
        if self._categorical:
            parts.insert(0, torch.stack([actions[name] for name in self._categorical], 1).float() + 1)
        columns = torch.cat(parts, 1)
        if self._function_head is None:
            return columns
        return columns * self.usage.index_select(0, actions[self._function_head])
