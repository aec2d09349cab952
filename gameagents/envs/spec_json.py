"""Writes specs as JSON. Reading builds only the classes of `gameagents.specs`."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from gameagents import specs


def spec_to_json(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        return {"kind": type(value).__name__, **{k: spec_to_json(v) for k, v in vars(value).items()}}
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
