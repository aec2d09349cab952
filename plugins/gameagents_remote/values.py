"""Observations and actions as messages hold them. Reading checks a value against its space."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces

from gameagents_remote.wire import Malformed, brief, reading


def write_observation(space: Any, value: Any) -> Any:
    """Arrays become their bytes."""
    if isinstance(space, spaces.Dict):
        return {key: write_observation(child, value[key]) for key, child in space.spaces.items()}
    if isinstance(space, spaces.Tuple):
        return [write_observation(child, item) for child, item in zip(space.spaces, value, strict=True)]
    if isinstance(space, spaces.Text):
        return value
    array = np.asarray(value, space.dtype.newbyteorder("<"))
    return array.item() if isinstance(space, spaces.Discrete) else array.tobytes()


def read_value(space: Any, value: Any, name: str) -> Any:
    with reading(name):
        if isinstance(space, spaces.Dict):
            if not isinstance(value, dict):
                raise Malformed(f"must be a map, not {brief(value)}")
            return {key: read_value(child, value[key], key) for key, child in space.spaces.items()}
        if isinstance(space, spaces.Tuple):
            if not isinstance(value, list) or len(value) != len(space):
                raise Malformed(f"must be an array of {len(space)} values, not {brief(value)}")
            return tuple(read_value(space[index], item, str(index)) for index, item in enumerate(value))
        if isinstance(space, spaces.Text):
            if value not in space:
                raise Malformed(f"{brief(value)} is outside its space")
            return value
        if isinstance(space, spaces.Discrete):
            return _read_choice(space, value)
        return _read_array(space, value)


def _read_choice(space: spaces.Discrete, value: Any) -> int:
    first = int(space.start)
    last = first + int(space.n) - 1
    if not isinstance(value, int | float) or not first <= value <= last or value != int(value):
        raise Malformed(f"must be a whole number from {first} to {last}, not {brief(value)}")
    return int(value)


def _read_array(space: Any, value: Any) -> np.ndarray:
    size, dtype = math.prod(space.shape), space.dtype
    if isinstance(value, bytes):
        if len(value) != size * dtype.itemsize:
            raise Malformed(f"has {len(value):,} bytes, but {size:,} {dtype} take {size * dtype.itemsize:,}")
        array = np.frombuffer(value, np.uint8 if dtype.kind == "b" else dtype.newbyteorder("<"))
    else:
        array = read_numbers(value)
        if array.shape not in (space.shape, (size,)):
            raise Malformed(f"has the shape {array.shape}, not {space.shape}")
    array = array.reshape(space.shape)
    if dtype.kind == "f":
        if not np.abs(array).max() <= np.finfo(dtype).max:
            raise Malformed(f"holds a number that is not finite as {dtype}")
        return array.astype(dtype)
    with np.errstate(invalid="ignore"):
        converted = array.astype(dtype)
    if array.dtype != dtype and (unfit := converted != array).any():
        raise Malformed(f"holds {array[unfit][0]}, which is no {dtype}")
    # As in a local game, a Box may overstep its bounds: later builds of a game bring new ids.
    if not isinstance(space, spaces.Box):
        check_bounds(space, converted)
    return converted


def read_numbers(value: Any) -> np.ndarray:
    """A number, or nested arrays of numbers."""
    # Given one long text, numpy would make room for as much in every element.
    level = [value]
    while (kinds := set(map(type, level))) == {list}:
        level = [item for items in level for item in items]
    if not kinds <= {int, float, bool}:
        raise Malformed(f"must hold only numbers, nested evenly, not {brief(value)}")
    return np.array(value)


def check_bounds(space: Any, array: np.ndarray) -> None:
    if isinstance(space, spaces.MultiDiscrete):
        outside = (array < space.start) | (array > space.start + (space.nvec - 1))
    elif isinstance(space, spaces.MultiBinary):
        outside = (array < 0) | (array > 1)
    else:
        outside = (array < space.low) | (array > space.high)
    if outside.any():
        raise Malformed(f"holds {array[outside][0]}, which is outside its space")
