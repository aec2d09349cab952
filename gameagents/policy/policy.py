"""The distribution over whole actions: heads, masks and the function's signature."""

from collections.abc import Callable, Container, Mapping
from typing import Any

import torch
from torch import Tensor

from gameagents.errors import RunError
from gameagents.policy.distributions import Categorical, Distribution
from gameagents.specs import ActionSpec

Tensors = dict[str, Tensor]
HeadOutput = Callable[[Tensor | None], Tensor | Distribution]
"""Computes a head's logits or distribution, from the choice of the head that it is `given`, if any."""


class EmptyMask(RunError):
    def __init__(self, head: str) -> None:
        super().__init__(f"the mask of head {head!r} allows nothing")


def usage_table(spec: ActionSpec) -> Tensor:
    """[head, function]: whether the function uses the head."""
    always = [True] * len(spec.functions)
    return torch.tensor([spec.users(name) or always for name in spec.heads], dtype=torch.bool)


class Policy:
    """Heads that the chosen function does not use add nothing to any result, or to its gradient."""

    def __init__(
        self,
        spec: ActionSpec,
        outputs: Mapping[str, HeadOutput],
        masks: Mapping[str, Tensor],
        usage: Tensor,
        by_function: Container[str] = (),
    ) -> None:
        """The outputs of the heads in `by_function` are given the chosen function."""
        self._by_function = by_function
        self.spec = spec
        self._outputs = outputs
        self._masks = masks
        self._usage = dict(zip(spec.heads, usage, strict=True))
        self._cache: dict[str, tuple[Tensor | None, Distribution]] = {}

    def head(self, name: str, actions: Tensors) -> Distribution:
        """The distribution of one head, after the earlier choices in `actions`."""
        head: Any = self.spec.heads[name]
        given = getattr(head, "given", None)
        if name in self._by_function and self.spec.function_head != name:
            given = self.spec.function_head
        earlier = actions[given] if given else None
        if name not in self._cache or self._cache[name][0] is not earlier:
            output, mask = self.output(name, earlier)
            self._cache[name] = (
                earlier,
                Categorical(output.float(), mask) if isinstance(output, Tensor) else output,
            )
        return self._cache[name][1]

    def output(self, name: str, earlier: Tensor | None) -> tuple[Tensor | Distribution, Tensor | None]:
        """What the network gives for a head, and its mask, after the choice of the head that it is given."""
        head: Any = self.spec.heads[name]
        mask = self._masks[head.mask] if getattr(head, "mask", None) else None
        if mask is not None and earlier is not None:
            mask = mask.gather(1, earlier[:, None, None].expand(-1, 1, head.size)).squeeze(1)
        return self._outputs[name](earlier), mask

    def in_use(self, name: str, actions: Tensors) -> Tensor | None:
        """For each row, whether the head counts; None if it always does."""
        if self.spec.function_head in (None, name):
            return None
        return self._usage[name][actions[str(self.spec.function_head)]]

    def choose(self, greedy: bool = False, check_masks: bool = True) -> Tensors:
        """Sample, or take each head's best choice in turn. Unused heads are set to 0."""
        actions: Tensors = {}
        for name in self.spec.heads:
            distribution = self.head(name, actions)
            choice = distribution.mode() if greedy else distribution.sample()
            in_use = self.in_use(name, actions)
            if check_masks and isinstance(distribution, Categorical) and distribution.mask is not None:
                empty = ~distribution.mask.any(-1)
                if (empty if in_use is None else empty & in_use).any():
                    raise EmptyMask(name)
            if in_use is not None:
                choice = choice * (in_use if choice.ndim == 1 else in_use[:, None])
            actions[name] = choice
        return actions

    def head_log_probs(self, actions: Tensors) -> Tensors:
        return self._per_head(actions, lambda name, head: head.log_prob(actions[name]))

    def log_prob(self, actions: Tensors) -> Tensor:
        return _total(self.head_log_probs(actions))

    def entropy(self, actions: Tensors) -> Tensor:
        """The entropy of the heads that `actions` use. Its mean over samples is that of the policy."""
        return _total(self._per_head(actions, lambda _, head: head.entropy()))

    def kl(self, other: "Policy", actions: Tensors) -> Tensor:
        """KL(self || other) of the heads that `actions` use."""
        return _total(self._per_head(actions, lambda name, head: head.kl(other.head(name, actions))))

    def _per_head(self, actions: Tensors, measure: Callable[[str, Distribution], Tensor]) -> Tensors:
        values = {}
        for name in self.spec.heads:
            value, in_use = measure(name, self.head(name, actions)), self.in_use(name, actions)
            values[name] = value if in_use is None else torch.where(in_use, value, 0.0)
        return values


def _total(values: Tensors) -> Tensor:
    first, *others = values.values()
    return sum(others, first)
