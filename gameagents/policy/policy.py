"""The distribution over whole actions: heads, masks and the function's signature."""

import operator
from collections.abc import Callable, Container, Hashable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor

from gameagents.errors import RunError
from gameagents.policy.distributions import MASKED_LOGIT, Bernoulli, Categorical, Distribution
from gameagents.specs import ActionSpec, Boolean, Real

Tensors = dict[str, Tensor]
HeadOutput = Callable[[Tensor | None], Tensor | Distribution]
"""Computes a head's logits or distribution, from the choice of the head that it is `given`, if any."""
_Measure = Callable[[str, Distribution, Tensor, Tensor | None], Tensor]
"""Takes a head's name, and its distribution and choices on some rows, and those rows."""
_Part = tuple[str, Tensor | None, Tensor]
"""A head's name, some rows, and a measure on those rows."""
_Result = TypeVar("_Result")


class EmptyMask(RunError):
    def __init__(self, head: str) -> None:
        super().__init__(f"the mask of head {head!r} allows nothing")


def usage_table(spec: ActionSpec) -> Tensor:
    """[head, function]: whether the function uses the head."""
    always = [True] * len(spec.functions)
    return torch.tensor([spec.users(name) or always for name in spec.heads], dtype=torch.bool)


class Policy:
    """Heads that the chosen function does not use add nothing to any result, or to its gradient.

    Wherever `rows` appears, it holds indices into the batch, and None stands for all of them.
    """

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
        self._usage = usage
        self._has_graph = torch.is_grad_enabled()  # One that was made without stays as a fixed reference.
        self._cache: dict[Hashable, tuple[Sequence[Tensor], bool, Any]] = {}

    def head(self, name: str, actions: Tensors, rows: Tensor | None = None) -> Distribution:
        """The distribution of one head, after the earlier choices in `actions`."""
        earlier = [actions[source] for source in self._sources(name)]
        return self._cached((name, rows is None), earlier, lambda: self._distribution(name, actions, rows))

    def output(
        self, name: str, actions: Tensors, rows: Tensor | None = None
    ) -> tuple[Tensor | Distribution, Tensor | None]:
        """What the network gives for a head, and its mask, after the earlier choices in `actions`."""
        given = self._given(name, actions, rows)
        return masked_switches(self._outputs[name](given), self._mask(name, given, rows))

    def in_use(self, name: str, actions: Tensors) -> Tensor | None:
        """For each row, whether the head counts; None if it always does."""
        if self.spec.function_head in (None, name):
            return None
        function = actions[str(self.spec.function_head)]
        rows = self._cached("in use", [function], lambda: self._usage[:, function].unbind())
        return rows[list(self.spec.heads).index(name)]

    def choose(self, greedy: bool = False, check_masks: bool = True) -> Tensors:
        """Sample, or take each head's best choice in turn. Unused heads are set to 0."""
        actions: Tensors = {}
        for name, head in self.spec.heads.items():
            rows = self._rows(name, actions)
            if rows is None:
                actions[name] = self._choice(name, actions, None, greedy, check_masks)
                continue
            function = actions[str(self.spec.function_head)]
            if isinstance(head, Boolean | Real):
                actions[name] = function.new_zeros(len(function), head.size, dtype=torch.float32)
            else:
                actions[name] = torch.zeros_like(function)
            if rows.numel():
                choice = self._choice(name, actions, rows, greedy, check_masks)
                actions[name] = actions[name].index_copy(0, rows, choice)
                self._cache[name, "choice"] = (actions[name], rows), True, choice
        return actions

    def head_log_probs(self, actions: Tensors) -> Tensors:
        values = {}
        for name, rows, value in self._measured(actions, _log_prob):
            blank = value.new_zeros(actions[name].shape[0])
            values[name] = value if rows is None else blank.index_copy(0, rows, value)
        blank = torch.zeros_like(next(iter(values.values())))
        return {name: values.get(name, blank) for name in self.spec.heads}

    def log_prob(self, actions: Tensors) -> Tensor:
        return self._total(actions, _log_prob)

    def entropy(self, actions: Tensors) -> Tensor:
        """The entropy of the heads that `actions` use. Its mean over samples is that of the policy."""
        return self._total(actions, _entropy)

    def entropies(self, actions: Tensors) -> tuple[Tensor, Tensor]:
        """The entropy in two parts: that of the first head, such as the function, and that of the others."""
        (_, _, first), *others = self._measured(actions, _entropy)
        return first, _added(torch.zeros_like(first), others)

    def kl(self, other: "Policy", actions: Tensors) -> Tensor:
        """KL(self || other) of the heads that `actions` use."""
        return self._total(
            actions, lambda name, head, choice, rows: head.kl_along(other.head(name, actions, rows), choice)
        )

    def _rows(self, name: str, actions: Tensors) -> Tensor | None:
        """Those on which to compute a head. They must include all that use it."""
        return None

    def _sources(self, name: str) -> Sequence[str]:
        """The earlier heads on whose choices this one depends."""
        given = self._given_head(name)
        return [given] if given else []

    def _given_head(self, name: str) -> str | None:
        if name in self._by_function and self.spec.function_head != name:
            return self.spec.function_head
        return getattr(self.spec.heads[name], "given", None)

    def _given(self, name: str, actions: Tensors, rows: Tensor | None) -> Tensor | None:
        given = self._given_head(name)
        return on_rows(actions[given], rows) if given else None

    def _mask(self, name: str, given: Tensor | None, rows: Tensor | None) -> Tensor | None:
        head: Any = self.spec.heads[name]
        if not getattr(head, "mask", None):
            return None
        mask = on_rows(self._masks[head.mask], rows)
        if head.given is None or given is None:
            return mask
        return mask.gather(1, given[:, None, None].expand(-1, 1, head.size)).squeeze(1)

    def _distribution(self, name: str, actions: Tensors, rows: Tensor | None) -> Distribution:
        output, mask = self.output(name, actions, rows)
        return Categorical(output.float(), mask) if isinstance(output, Tensor) else output

    def _choice(
        self, name: str, actions: Tensors, rows: Tensor | None, greedy: bool, check_masks: bool
    ) -> Tensor:
        distribution = self.head(name, actions, rows)
        choice = distribution.mode() if greedy else distribution.sample()
        in_use = self.in_use(name, actions) if rows is None else None
        if check_masks and isinstance(distribution, Categorical) and distribution.mask is not None:
            empty = ~distribution.mask.any(-1)
            if (empty if in_use is None else empty & in_use).any():
                raise EmptyMask(name)
        if in_use is None:
            return choice
        return choice * (in_use if choice.ndim == 1 else in_use[:, None])

    def _chosen(self, name: str, actions: Tensors, rows: Tensor | None) -> Tensor:
        """The same tensor at each call, so that a distribution can keep what it works out from it."""
        choice = actions[name]
        if rows is None:
            return choice
        return self._cached((name, "choice"), (choice, rows), lambda: choice.index_select(0, rows))

    def _measured(self, actions: Tensors, measure: _Measure) -> Iterator[_Part]:
        """It leaves out the heads that are computed on no row."""
        for name in self.spec.heads:
            rows = self._rows(name, actions)
            if rows is None or rows.numel():
                value = measure(name, self.head(name, actions, rows), self._chosen(name, actions, rows), rows)
                in_use = self.in_use(name, actions) if rows is None else None
                yield name, rows, value if in_use is None else torch.where(in_use, value, 0.0)

    def _total(self, actions: Tensors, measure: _Measure) -> Tensor:
        (_, _, first), *others = self._measured(actions, measure)
        return _added(first, others)

    def _cached(self, key: Hashable, sources: Sequence[Tensor], compute: Callable[[], _Result]) -> _Result:
        """A result stands while its sources are the very same tensors, unless it lacks a wanted gradient."""
        known, wants_gradient = self._cache.get(key), self._has_graph and torch.is_grad_enabled()
        if known is None or wants_gradient > known[1] or not all(map(operator.is_, known[0], sources)):
            known = self._cache[key] = sources, wants_gradient, compute()
        return known[2]


def masked_switches(
    output: Tensor | Distribution, mask: Tensor | None
) -> tuple[Tensor | Distribution, Tensor | None]:
    """A mask of switches goes into their logits. Any other output and mask stay as they are."""
    if mask is None or not isinstance(output, Bernoulli):
        return output, mask
    return Bernoulli(torch.where(mask, output.logits, MASKED_LOGIT)), None


def on_rows(tensor: Tensor, rows: Tensor | None) -> Tensor:
    return tensor if rows is None else tensor.index_select(0, rows)


def _added(total: Tensor, parts: Sequence[_Part]) -> Tensor:
    for _, rows, value in parts:
        total = total + value if rows is None else total.index_add(0, rows, value)
    return total


def _log_prob(name: str, head: Distribution, choice: Tensor, rows: Tensor | None) -> Tensor:
    return head.log_prob(choice)


def _entropy(name: str, head: Distribution, choice: Tensor, rows: Tensor | None) -> Tensor:
    return head.entropy_along(choice)
