"""Reads a server's answer to `hello`. The trainer allocates by it, so every size in it is bounded."""

import dataclasses
import math
import types
import typing
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from gameagents import specs
from gameagents.envs import Interface, leaves, space_from_json
from gameagents.errors import unknown_name
from gameagents_remote.values import read_numbers
from gameagents_remote.wire import PROTOCOL, Malformed, Message, brief, field, reading

_MAX_OBSERVED_NUMBERS = 2**22
_MAX_ACTION_NUMBERS = 2**14
_MAX_CATEGORIES = 2**22
_MAX_SPACES = 1000
_MAX_NAME_CHARACTERS = 200
_INTEGERS = tuple(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))
_DTYPES = (*_INTEGERS, "bool", "float16", "float32", "float64")
_KINDS = ("Box", "Discrete", "MultiDiscrete", "MultiBinary", "Text", "Dict", "Tuple")


@dataclass(frozen=True, kw_only=True)
class Description:
    """The fields of the answer. docs/remote.md explains each."""

    observation_space: spaces.Space
    action_space: spaces.Space
    observation_spec: Mapping[str, specs.Entry] | None = None
    action_spec: specs.ActionSpec | None = None
    game: str | None = None
    version: str | None = None
    backend: str | None = None
    helpers: tuple[str, ...] = ()
    max_games: int | None = None
    saves_state: bool = False
    draws: bool = False

    @classmethod
    def read(cls, answer: Message) -> "Description":
        if (protocol := field(answer, "protocol", int)) != PROTOCOL:
            raise Malformed(f"it speaks protocol {protocol}, and this release speaks {PROTOCOL}")
        values = {
            "observation_space": _read_space(answer, "observation_space", _MAX_OBSERVED_NUMBERS),
            "action_space": _read_space(answer, "action_space", _MAX_ACTION_NUMBERS),
        }
        for name, hint in typing.get_type_hints(cls).items():
            if name not in values and answer.get(name) is not None:
                with reading(name):
                    values[name] = _typed(answer[name], hint)
        description = cls(**values)  # type: ignore[arg-type]
        if description.max_games is not None and description.max_games < 1:
            raise Malformed("max_games must be at least 1")
        return description

    def check_specs(self) -> None:
        """Make sure that the specs fit the spaces, and that a model can be built from them."""
        stand_in = types.SimpleNamespace(**vars(self), reset=lambda seed: (None, {}))
        with reading("the specs"):
            interface = Interface.of(stand_in)
            categories = sum(map(_count_categories, interface.observation.values()))
            if categories + sum(head.size for head in interface.action.heads.values()) > _MAX_CATEGORIES:
                raise Malformed(f"they may have at most {_MAX_CATEGORIES:,} categories and choices in all")


def _count_categories(entry: specs.Entry) -> float:
    features = getattr(entry, "features", ())
    if isinstance(entry, specs.Tokens):
        features = (specs.Feature("token", entry.vocabulary, categorical=True),)
    if min(entry.shape) < 1 or (isinstance(entry, specs.Vector) and len(features) not in (0, entry.size)):
        raise Malformed(f"a {type(entry).__name__} of the shape {entry.shape} has {len(features)} features")
    for feature in features:
        if not 0 < feature.scale < math.inf or (feature.categorical and feature.scale < 1):
            raise Malformed(f"{feature.name!r} cannot have the scale {feature.scale}")
    if isinstance(entry, specs.Entities):
        columns = {*entry.position, entry.owner} - {None}
        if len(entry.position) not in (0, 2) or not columns <= {feature.name for feature in features}:
            raise Malformed("position must name two of the features, and owner one")
    return sum(feature.scale for feature in features if feature.categorical)


def _typed(value: Any, hint: Any) -> Any:
    """Give a value of a message as the annotation `hint` asks."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin is types.UnionType:
        members = [member for member in arguments if member is not type(None)]
        if len(members) == 1:
            return _typed(value, members[0])
        by_kind = {member.__name__: member for member in members}
        return _typed(value, by_kind[_choice(_as_map(value), "kind", tuple(by_kind))])
    if origin is tuple and isinstance(value, list):
        return tuple(_typed(item, arguments[0]) for item in value)
    if origin is Mapping:
        return {_name(key): _typed(item, arguments[1]) for key, item in _as_map(value).items()}
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        fields = [item for item in dataclasses.fields(hint) if _as_map(value).get(item.name) is not None]
        return hint(**{item.name: _typed(value[item.name], item.type) for item in fields})
    if hint is str:
        return _name(value)
    if type(value) is hint or (hint is float and type(value) is int):
        return value
    raise Malformed(f"{brief(value)} is not of the type {'array' if origin is tuple else hint.__name__}")


def _as_map(value: Any) -> Message:
    if not isinstance(value, dict):
        raise Malformed(f"{brief(value)} is not a map")
    return value


def _name(value: Any) -> str:
    if not isinstance(value, str) or len(value) > _MAX_NAME_CHARACTERS or not value.isprintable():
        raise Malformed(
            f"{brief(value)} is not a text of at most {_MAX_NAME_CHARACTERS} printable characters"
        )
    return value


def _choice(fields: Message, name: str, known: tuple[str, ...], default: Any = ...) -> str:
    if (chosen := _name(field(fields, name, str, default))) not in known:
        raise Malformed(unknown_name(name, chosen, known))
    return chosen


def _read_space(answer: Message, name: str, max_numbers: int) -> spaces.Space:
    fields = field(answer, name, dict)
    with reading(name):
        space = space_from_json(_SpaceReader(max_numbers).completed(fields))
        names = [leaf.name for leaf in leaves(space, name.removesuffix("_space"))]
        if not names or len(set(names)) < len(names):
            raise Malformed("it must hold at least one space, and no two with the same path")
    return space


class _SpaceReader:
    """Fills in the defaults that the core's stored form lacks, and counts before anything is allocated."""

    def __init__(self, max_numbers: int) -> None:
        self._max_numbers = max_numbers
        self._numbers = self._spaces = 0

    def completed(self, value: Any) -> Message:
        fields = _as_map(value)
        self._spaces += 1
        if self._spaces > _MAX_SPACES:
            raise Malformed(f"it may hold at most {_MAX_SPACES:,} spaces")
        kind = _choice(fields, "kind", _KINDS)
        return {"kind": kind, **self._parameters(kind, fields)}

    def _parameters(self, kind: str, fields: Message) -> Message:
        if kind == "Dict":
            members = field(fields, "spaces", dict | list)
            pairs = sorted(members.items()) if isinstance(members, dict) else members
            return {"spaces": [(_name(key), self.completed(item)) for key, item in pairs]}
        if kind == "Tuple":
            return {"spaces": [self.completed(item) for item in field(fields, "spaces", list)]}
        if kind == "Text":
            [longest] = self._counted([field(fields, "max_length", int)])
            lengths = {"min_length": field(fields, "min_length", int, 1), "max_length": longest}
            return {"characters": field(fields, "characters", str), **lengths}
        if kind == "MultiBinary":
            return {"shape": self._counted(field(fields, "shape", list))}
        if kind == "Box":
            return self._box(fields)
        dtype = _choice(fields, "dtype", _INTEGERS, "int64")
        if kind == "Discrete":
            self._counted([])
            return {"n": field(fields, "n", int), "start": field(fields, "start", int, 0), "dtype": dtype}
        counts = read_numbers(field(fields, "nvec", list))
        self._counted(list(counts.shape))
        start = np.broadcast_to(read_numbers(field(fields, "start", int | list, 0)), counts.shape)
        return {"nvec": counts.tolist(), "start": start.tolist(), "dtype": dtype}

    def _box(self, fields: Message) -> Message:
        shape, dtype = (
            self._counted(field(fields, "shape", list)),
            _choice(fields, "dtype", _DTYPES, "float32"),
        )
        widest: tuple[float, float] = (0, 1) if dtype == "bool" else (-math.inf, math.inf)
        if dtype in _INTEGERS:
            widest = np.iinfo(dtype).min, np.iinfo(dtype).max
        low, high = (
            read_numbers(field(fields, end, object, default)).tolist()
            for end, default in zip(("low", "high"), widest, strict=True)
        )
        return {"shape": shape, "dtype": dtype, "low": low, "high": high}

    def _counted(self, shape: list[Any]) -> list[int]:
        if len(shape) > 8 or not all(type(side) is int and side > 0 for side in shape):
            raise Malformed(f"a shape has up to 8 whole numbers above 0, unlike {brief(shape)}")
        self._numbers += math.prod(shape)
        if self._numbers > self._max_numbers:
            raise Malformed(f"it may hold at most {self._max_numbers:,} numbers")
        return shape
