"""Writes bindings back as gin, with their macros and references as they were typed."""

from collections.abc import Iterable
from typing import Any

from gameagents.config.bindings import Binding, Macro, Reference


def as_json(value: Any) -> Any:
    """Macros and references become their gin text."""
    if isinstance(value, list | tuple):
        return [as_json(item) for item in value]
    if isinstance(value, dict):
        return {key: as_json(item) for key, item in value.items()}
    return repr(value) if isinstance(value, Macro | Reference) else value


def lines_of(bindings: Iterable[Binding]) -> list[str]:
    return [f"{binding.name} = {binding.value!r}" for binding in bindings]
