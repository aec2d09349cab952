"""A game's saved state as plain msgpack, which lacks typed arrays, tuples and a generator's wide integers."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gameagents_remote.wire import Malformed, brief


def write_state(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return {"array": [value.dtype.str, value.shape, value.tobytes()]}
    if isinstance(value, Mapping):
        return {"dict": [[write_state(key), write_state(item)] for key, item in value.items()]}
    if isinstance(value, tuple | list):
        items = list(map(write_state, value))
        return items if isinstance(value, list) else {"tuple": items}
    if isinstance(value, int) and value.bit_length() > 63:
        return {"hex": f"{value:x}"}
    if value is None or isinstance(value, int | float | str | bytes | np.generic):
        return value
    raise TypeError(f"a saved state cannot hold a {type(value).__name__}. Use arrays and JSON values.")


def read_state(value: Any) -> Any:
    match value:
        case {"array": [str(dtype), list(shape), bytes(content)]} if np.dtype(dtype).kind in "biuf":
            return np.frombuffer(content, dtype).reshape(shape).copy()
        case {"dict": list(pairs)}:
            return {read_state(key): read_state(item) for key, item in pairs}
        case {"tuple": list(items)}:
            return tuple(map(read_state, items))
        case {"hex": str(digits)}:
            return int(digits, 16)
        case list():
            return list(map(read_state, value))
        case dict():
            raise Malformed(f"{brief(value)} is not part of a saved state")
    return value
