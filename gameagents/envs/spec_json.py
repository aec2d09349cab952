"""Writes specs as JSON. Reading builds only the classes of `gameagents.specs`."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from gameagents import specs

# Readers of the first formats know nothing of these fields.
_WRITTEN_ONLY_IF_SET: dict[Any, tuple[str, ...]] = {
    specs.Categorical: ("over",),
    specs.Boolean: ("mask", "over"),
}


def spec_to_json(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        optional = _WRITTEN_ONLY_IF_SET.get(type(value), ())
        fields = {key: item for key, item in vars(value).items() if item is not None or key not in optional}
        return {"kind": type(value).__name__, **{key: spec_to_json(item) for key, item in fields.items()}}
    if isinstance(value, Mapping):
        return {"items": [[key, spec_to_json(item)] for key, item in value.items()]}
    if isinstance(value, tuple | list):
        return [spec_to_json(item) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def spec_from_json(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(map(spec_from_json, value))
    if not isinstance(value, dict):
        return value
    if "items" in value:
        return {key: spec_from_json(item) for key, item in value["items"]}
    kind = {name: getattr(specs, name) for name in specs.__all__}[value["kind"]]
    return kind(**{key: spec_from_json(item) for key, item in value.items() if key != "kind"})
