"""A stage of a curriculum and a federated client: each is the run's config with some settings changed."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, kw_only=True)
class Scope:
    name: str = ""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """Such as {"run.game": "2048"}. In gin, `@name/stage()` gathers the bindings in the scope `name`."""


@dataclass(frozen=True, kw_only=True)
class Stage(Scope):
    """A stage of a curriculum: the run's config with some settings changed."""

    acts_when: str | None = None
    inherits: bool = False


@dataclass(frozen=True, kw_only=True)
class Client(Scope):
    """A client of a federated run: the run's config with some settings changed."""
