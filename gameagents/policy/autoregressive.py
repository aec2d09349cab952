"""A policy whose heads see the choices before them, and are computed only for the samples that use them."""

from abc import ABC, abstractmethod
from collections.abc import Container, Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from gameagents.policy.distributions import Distribution, Shortlist, allowed_anywhere
from gameagents.policy.policy import Policy, Tensors, masked_switches, on_rows
from gameagents.specs import ActionSpec


class Query(NamedTuple):
    """What a head is computed from."""

    vector: Tensor
    """[row, size]. It holds the earlier choices."""
    rows: Tensor | None = None
    given: Tensor | None = None
    """[row]: the choice of the head that this one is given, if any."""
    columns: Tensor | None = None
    """The choices whose logits are wanted, if not all."""


class Heads(ABC):
    """A network's heads, on one batch."""

    vector: Tensor
    by_function: Container[str]
    """The heads that are given the function. They are always computed on all rows."""
    shortlisted: Container[str]
    """The heads that can give the logits of some columns alone."""
    seen: Container[str]
    """The heads that a later one must see."""

    @abstractmethod
    def first_context(self) -> Tensor: ...

    @abstractmethod
    def embedded(self, name: str, choices: Tensor, rows: Tensor | None) -> Tensor:
        """[row, size], for the choices of a head in `seen`."""

    @abstractmethod
    def output(self, name: str, query: Query) -> Tensor | Distribution: ...


class AutoregressivePolicy(Policy):
    """The first head reads the network's vector. Each later one reads a context, after a tanh.

    The context starts as a linear function of the vector, and each choice adds its embedding to it.
    After a ReLU all contexts would be alike, and what a head learnt for one function would spill onto others.
    """

    def __init__(self, spec: ActionSpec, heads: Heads, masks: Mapping[str, Tensor], usage: Tensor) -> None:
        super().__init__(spec, {}, masks, usage, heads.by_function)
        self._heads = heads
        # On a GPU, finding the rows would wait for the device. An exported graph has no branches.
        self._is_sparse = heads.vector.is_cpu and not torch.compiler.is_exporting()
        self._seen: dict[str, list[str]] = {}
        seen: list[str] = []
        for name in spec.heads:
            self._seen[name] = seen
            seen = [*seen, name] if name in heads.seen else seen

    def output(
        self, name: str, actions: Tensors, rows: Tensor | None = None
    ) -> tuple[Tensor | Distribution, Tensor | None]:
        query = self._query(name, actions, rows)
        return masked_switches(self._heads.output(name, query), self._mask(name, query.given, rows))

    def _distribution(self, name: str, actions: Tensors, rows: Tensor | None) -> Distribution:
        if not (self._is_sparse and name in self._heads.shortlisted):
            return super()._distribution(name, actions, rows)
        query = self._query(name, actions, rows)
        mask = self._mask(name, query.given, rows)
        assert mask is not None
        columns = allowed_anywhere(mask)
        logits = self._heads.output(name, query._replace(columns=columns))
        assert isinstance(logits, Tensor)
        return Shortlist(logits, mask, columns)

    def _query(self, name: str, actions: Tensors, rows: Tensor | None) -> Query:
        vector = self._heads.vector
        if self._seen[name]:
            vector = on_rows(self._context(self._seen[name], actions), rows).tanh()
        else:
            vector = on_rows(vector, rows)
        return Query(vector, rows, self._given(name, actions, rows))

    def _context(self, seen: list[str], actions: Tensors) -> Tensor:
        """[batch, size], with the choices of the heads in `seen`."""
        if not seen:
            return self._cached("context", [], self._heads.first_context)
        *earlier, name = seen

        def extended() -> Tensor:
            context, rows = self._context(earlier, actions), self._rows(name, actions)
            if rows is not None and not rows.numel():
                return context
            embedded = self._heads.embedded(name, self._chosen(name, actions, rows), rows)
            if rows is not None:
                return context.index_add(0, rows, embedded)
            in_use = self.in_use(name, actions)
            return context + (embedded if in_use is None else embedded * in_use[:, None])

        return self._cached((name, "context"), [actions[source] for source in seen], extended)

    def _sources(self, name: str) -> Sequence[str]:
        return [*self._seen[name], *super()._sources(name)]

    def _rows(self, name: str, actions: Tensors) -> Tensor | None:
        if not self._is_sparse or self.spec.function_head in (None, name) or name in self._by_function:
            return None
        function = actions[str(self.spec.function_head)]

        def users() -> Tensors:
            in_use = self._usage.index_select(1, function)
            rows = in_use.nonzero()[:, 1].contiguous().split(in_use.sum(1).tolist())
            return dict(zip(self.spec.heads, rows, strict=True))

        return self._cached("rows", [function], users)[name]
