"""Walks Gymnasium spaces, and writes them as JSON."""

import string
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium import spaces

from gameagents.errors import InputError

_LEAF_TYPES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary, spaces.Text)
_MAX_ELEMENTS = 2**26
# How a game's own kind of space for strings is read, such as MiniGrid's MissionSpace.
_ANY_TEXT = spaces.Text(256, min_length=0, charset=string.printable)


class Leaf(NamedTuple):
    """A space that holds no others. Its name is its path, joined by slashes."""

    name: str
    path: tuple[str | int, ...]
    space: Any

    def pick(self, value: Any) -> Any:
        for key in self.path:
            value = value[key]
        return value


def leaves(space: spaces.Space, root: str, path: tuple[str | int, ...] = ()) -> Iterator[Leaf]:
    """The parts of a nested space, each named by its path. A path that starts with no key follows `root`."""
    space = space if root == "action" else _standard(space)
    if isinstance(space, spaces.Dict):
        for key, child in space.spaces.items():
            yield from leaves(child, root, (*path, key))
    elif isinstance(space, spaces.Tuple):
        for index, child in enumerate(space.spaces):
            yield from leaves(child, root, (*path, index))
    elif isinstance(space, _LEAF_TYPES):
        prefix = [] if path and isinstance(path[0], str) else [root]
        yield Leaf("/".join(map(str, [*prefix, *path])), path, space)
    else:
        supported = ", ".join(kind.__name__ for kind in (*_LEAF_TYPES, spaces.Dict, spaces.Tuple))
        raise InputError(f"the {root} space holds a {type(space).__name__}. Supported: {supported}.")


def _standard(space: Any) -> Any:
    holds_strings = getattr(getattr(space, "dtype", None), "kind", None) == "U"
    return _ANY_TEXT if holds_strings and not isinstance(space, spaces.Text) else space


def assemble(space: spaces.Space, next_value: Callable[[], Any]) -> Any:
    """Nest values as `space` does, taking them in the order of `leaves`."""
    if isinstance(space, spaces.Dict):
        return {key: assemble(child, next_value) for key, child in space.spaces.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(assemble(child, next_value) for child in space.spaces)
    return next_value()


def characters(space: spaces.Text) -> str:
    # Text's own order is that of a set, which changes from one process to the next.
    return "".join(sorted(space.character_set))


def space_to_json(space: Any) -> dict[str, Any]:
    """A Gymnasium space as plain values, which `space_from_json` reads back."""
    fields: dict[str, Any]
    space = _standard(space)
    if isinstance(space, spaces.Dict):
        fields = {"kind": "Dict", "spaces": [[key, space_to_json(item)] for key, item in space.items()]}
    elif isinstance(space, spaces.Tuple):
        fields = {"kind": "Tuple", "spaces": [space_to_json(item) for item in space]}
    elif isinstance(space, spaces.Box):
        fields = {"kind": "Box", "low": _bound(space.low), "high": _bound(space.high), "shape": space.shape}
    elif isinstance(space, spaces.Discrete):
        fields = {"kind": "Discrete", "n": int(space.n), "start": int(space.start)}
    elif isinstance(space, spaces.MultiDiscrete):
        fields = {"kind": "MultiDiscrete", "nvec": space.nvec.tolist(), "start": space.start.tolist()}
    elif isinstance(space, spaces.MultiBinary):
        fields = {"kind": "MultiBinary", "shape": space.shape}
    else:
        lengths = {"min_length": space.min_length, "max_length": space.max_length}
        fields = {"kind": "Text", "characters": characters(space), **lengths}
    if fields["kind"] in ("Box", "Discrete", "MultiDiscrete"):
        fields["dtype"] = np.dtype(space.dtype).name
    return fields


def space_from_json(fields: dict[str, Any]) -> spaces.Space:
    """The Gymnasium space that `space_to_json` described."""
    if np.prod(fields.get("shape", ()), dtype=float) > _MAX_ELEMENTS:
        raise ValueError(f"a space may have at most {_MAX_ELEMENTS:,} elements")
    match fields["kind"]:
        case "Dict":
            return spaces.Dict([(key, space_from_json(item)) for key, item in fields["spaces"]])
        case "Tuple":
            return spaces.Tuple(map(space_from_json, fields["spaces"]))
        case "Box":
            ends = (np.array(fields[end], fields["dtype"]) for end in ("low", "high"))
            low, high = (np.broadcast_to(end, fields["shape"]).copy() for end in ends)
            return spaces.Box(low, high, dtype=fields["dtype"])
        case "Discrete":
            return spaces.Discrete(fields["n"], start=fields["start"], dtype=fields["dtype"])
        case "MultiDiscrete":
            return spaces.MultiDiscrete(fields["nvec"], dtype=fields["dtype"], start=fields["start"])
        case "MultiBinary":
            return spaces.MultiBinary(fields["shape"])
        case "Text":
            lengths = {key: fields[key] for key in ("min_length", "max_length")}
            return spaces.Text(**lengths, charset=fields["characters"])
    raise ValueError(f"unknown kind of space {fields['kind']!r}")


def _bound(bound: np.ndarray) -> Any:
    """Shrink each axis along which the bound is constant, as broadcasting restores it."""
    for axis in range(bound.ndim):
        first = bound.take([0], axis) if bound.shape[axis] else bound
        if (bound == first).all():
            bound = first
    return bound.tolist()


def attribute(env: Any, name: str) -> Any:
    """An optional attribute of an environment, looked up through its wrappers."""
    while not hasattr(env, name):
        if not isinstance(env, gymnasium.Wrapper | gymnasium.vector.VectorWrapper):
            return None
        env = env.env
    return getattr(env, name)
