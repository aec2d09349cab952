"""Writes bindings back as gin, with their macros and references as they were typed."""

from collections.abc import Iterable
from typing import Any

from gameagents.config.bindings import Binding, Macro, Reference


def name_of(binding: Binding) -> str:
    return _scoped(binding.scope, binding.section) + (f".{binding.parameter}" if binding.parameter else "")


def literal(value: Any) -> str:
    if isinstance(value, Macro):
        return f"%{value.name}"
    if isinstance(value, Reference):
        return f"@{_scoped(value.scope, value.name)}()"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(literal, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key!r}: {literal(item)}" for key, item in value.items()) + "}"
    return repr(value)


def as_json(value: Any) -> Any:
    """Macros and references become their gin text."""
    if isinstance(value, list | tuple):
        return [as_json(item) for item in value]
    if isinstance(value, dict):
        return {key: as_json(item) for key, item in value.items()}
    return literal(value) if isinstance(value, Macro | Reference) else value


def lines_of(bindings: Iterable[Binding]) -> list[str]:
    return [f"{name_of(binding)} = {literal(binding.value)}" for binding in bindings]


def _scoped(scope: str, name: str) -> str:
    return f"{scope}/{name}" if scope else name
