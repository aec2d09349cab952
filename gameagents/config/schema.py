"""Checks plain values against the annotations of the code that will receive them."""

import dataclasses
import functools
import inspect
import math
import os
import sys
import types
import typing
from collections import abc
from collections.abc import Callable, Mapping
from pathlib import PurePath
from typing import Annotated, Any, Literal, NamedTuple, Union

import numpy as np

from gameagents.components import resolve
from gameagents.config.configurables import REFERENCE_KEY, is_required
from gameagents.errors import InputError, unknown_name
from gameagents.limits import Range

PART_KEY, _TUPLE_KEY = "@", "@tuple"
PARTS = {
    "linear": "gameagents.schedules:Linear",
    "cosine": "gameagents.schedules:Cosine",
    "piecewise": "gameagents.schedules:Piecewise",
    "standardize": "gameagents.policy.preprocessing:Standardize",
    "clip": "gameagents.policy.preprocessing:Clip",
    "grayscale": "gameagents.policy.preprocessing:Grayscale",
    "resize": "gameagents.policy.preprocessing:Resize",
    "stack_frames": "gameagents.policy.preprocessing:StackFrames",
    "trail": "gameagents.policy.preprocessing:Trail",
    "rescale": "gameagents.policy.rescaling:Rescale",
    "categories": "gameagents.policy.rescaling:Categories",
    "stage": "gameagents.config.scopes:Stage",
    "client": "gameagents.config.scopes:Client",
}
"""What `@name()` can refer to. As a plain value, a part is {"@": name, **settings}."""

REQUIRED = inspect.Parameter.empty
_SUPPLIED_BY_CORE = ("num_envs", "render_mode", "autoreset_mode")
_SEQUENCES = (tuple, list, abc.Sequence)
_MAPPINGS = (dict, abc.Mapping)
_WORDS = {int: "a whole number", float: "a number", str: "text in quotes", bool: "True or False"}


class Parameter(NamedTuple):
    hint: Any
    default: Any


class _WrongKind(InputError):
    """The value is of another kind altogether, so a union may try its next member."""


class _GivenTuple(tuple):
    """A tuple where no annotation says what is wanted. JSON has none, so it is stored with a mark."""


def parameters(target: Callable[..., Any], positional: int = 0) -> dict[str, Parameter]:
    """The settings of `target`, which is called with `positional` arguments before them."""
    # Each config asks again. A callable object may not be hashable, or may be made anew each time.
    read = _remembered_signature if isinstance(target, type | types.FunctionType) else _signature
    signature, hints = read(target)
    found = {}
    for index, (name, parameter) in enumerate(signature.parameters.items()):
        is_keyword = parameter.kind is parameter.KEYWORD_ONLY
        if is_keyword or (parameter.kind is parameter.POSITIONAL_OR_KEYWORD and index >= positional):
            default = REQUIRED if is_required(parameter.default) else parameter.default
            found[name] = Parameter(hints.get(name, _hint_from(default)), default)
    for field in dataclasses.fields(target) if dataclasses.is_dataclass(target) else ():
        if field.name in found and field.default_factory is not dataclasses.MISSING:
            found[field.name] = found[field.name]._replace(default=field.default_factory())
    return found


def _signature(target: Callable[..., Any]) -> tuple[inspect.Signature, dict[str, Any]]:
    if isinstance(target, type) and not dataclasses.is_dataclass(target):
        annotated: Any = target.__init__  # type: ignore[misc]
    else:
        annotated = getattr(target, "func", target)
    try:
        hints = typing.get_type_hints(annotated, include_extras=True)
    except NameError:  # Annotations that only a type checker can resolve leave the values unchecked.
        hints = {}
    return inspect.signature(target), hints


_remembered_signature = functools.lru_cache(256)(_signature)


def game_parameters(target: Callable[..., Any], positional: int) -> dict[str, Parameter]:
    return {k: v for k, v in parameters(target, positional).items() if k not in _SUPPLIED_BY_CORE}


def _hint_from(default: Any) -> Any:
    # A bare `scale=1` may well be meant to take 0.5.
    return {int: int | float, float: float, str: str, bool: bool}.get(type(default), Any)


def plain(value: Any, keep_tuples: bool = False) -> Any:
    """Give the value as JSON would hold it."""
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, list | tuple):
        items = [plain(item, keep_tuples) for item in value]
        if keep_tuples and isinstance(value, tuple):
            return tuple(items)
        return {_TUPLE_KEY: items} if isinstance(value, _GivenTuple) else items
    if isinstance(value, Mapping):
        if not all(isinstance(key, str) for key in value):
            raise InputError(f"the keys of {value!r} must be text in quotes")
        return {key: plain(item, keep_tuples) for key, item in value.items()}
    for name, target in PARTS.items():
        if target == f"{type(value).__module__}:{type(value).__name__}":
            return {PART_KEY: name, **plain(vars(value))}
    raise InputError(f"{value!r} cannot be stored with a run. Use numbers, text, lists and dicts.")


def as_given(value: Any, kind: type[tuple] = tuple) -> Any:
    """A stored value with its marked tuples as tuples again."""
    if isinstance(value, dict) and list(value) == [_TUPLE_KEY] and isinstance(value[_TUPLE_KEY], list):
        value = tuple(value[_TUPLE_KEY])
    if isinstance(value, dict):
        return {key: as_given(item, kind) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else kind)(as_given(item, kind) for item in value)
    return value


def convert(value: Any, hint: Any) -> Any:
    """Give the plain `value` as the type `hint`, or raise an `InputError` that says what it must be."""
    value = as_given(value, _GivenTuple)
    origin, arguments = typing.get_origin(hint) or hint, typing.get_args(hint)
    if isinstance(value, dict) and REFERENCE_KEY in value:  # whose type is the user's business
        return value
    if origin is Annotated:
        result = convert(value, arguments[0])
        for bounds in arguments[1:]:
            if isinstance(bounds, Range) and isinstance(result, int | float) and result not in bounds:
                raise InputError(f"must be {bounds}, not {value!r}")
        return result
    if origin in (Union, types.UnionType):
        return _convert_union(value, hint)
    if origin is Literal:
        if any(value == choice and type(value) is type(choice) for choice in arguments):
            return value
        if isinstance(value, str):
            raise InputError(unknown_name("value", value, map(str, arguments)))
    elif origin in _SEQUENCES:
        if isinstance(value, list | tuple):
            return _convert_sequence(value, hint)
    elif origin in _MAPPINGS:
        if isinstance(value, dict):
            return {key: convert(item, arguments[1] if arguments else Any) for key, item in value.items()}
    elif origin in (int, float):
        if isinstance(value, int | float) and not isinstance(value, bool):
            if not abs(value) <= (2**63 - 1 if origin is int else sys.float_info.max):
                raise InputError(f"{value!r} is too large, or not a number")
            if origin is float or value == math.floor(value):
                return origin(value)
    elif origin in (str, bool, type(None)):
        if isinstance(value, origin):
            return value
    elif origin is Any or not isinstance(origin, type):
        return value
    elif issubclass(origin, PurePath):
        if isinstance(value, str):
            return origin(value)
    elif isinstance(value, dict) and PART_KEY in value:
        if isinstance(part := _build_part(value), origin):
            return part
    elif origin is not abc.Callable and not _parts_of(origin):
        return value
    raise _WrongKind(f"must be {describe(hint)}, not {value!r}")


def _convert_union(value: Any, hint: Any) -> Any:
    complaints = []
    for member in typing.get_args(hint):
        try:
            return convert(value, member)
        except _WrongKind:
            continue
        except InputError as complaint:
            complaints.append(complaint)
    raise complaints[0] if complaints else _WrongKind(f"must be {describe(hint)}, not {value!r}")


def _convert_sequence(value: list[Any] | tuple[Any, ...], hint: Any) -> Any:
    origin, arguments = typing.get_origin(hint) or hint, typing.get_args(hint)
    if origin is not tuple or not arguments or arguments[-1] is ...:
        arguments = (arguments[0] if arguments else Any,) * len(value)
    if len(arguments) != len(value):
        raise InputError(f"must hold {len(arguments)} items, not {value!r}")
    try:
        items = [convert(item, argument) for item, argument in zip(value, arguments, strict=True)]
    except _WrongKind as complaint:
        raise InputError(f"each item {complaint}") from None
    return items if origin is list else tuple(items)


def _build_part(value: dict[str, Any]) -> Any:
    name = str(value[PART_KEY])
    if name not in PARTS:
        raise InputError(unknown_name("reference", name, PARTS))
    target = resolve(PARTS[name])
    known = parameters(target)
    settings = {}
    for key, item in value.items():
        if key == PART_KEY:
            continue
        if key not in known:
            raise InputError(unknown_name(f"parameter of {name}", key, known))
        try:
            settings[key] = convert(item, known[key].hint)
        except InputError as complaint:
            raise InputError(f"{name}.{key} {complaint}") from None
    if missing := [key for key in known if known[key].default is REQUIRED and key not in settings]:
        raise InputError(f"@{name}() needs {name}.{missing[0]} to be set")
    return target(**settings)


def _parts_of(base: type) -> list[str]:
    nearby = {name: target for name, target in PARTS.items() if target.startswith(f"{base.__module__}:")}
    return [name for name, target in nearby.items() if base in inspect.getmro(resolve(target))]  # type: ignore[arg-type]


def describe(hint: Any) -> str:
    origin, arguments = typing.get_origin(hint) or hint, typing.get_args(hint)
    if origin is Annotated:
        return describe(arguments[0])
    if origin in (Union, types.UnionType):
        return " or ".join(map(describe, arguments))
    if origin is Literal:
        return " or ".join(map(repr, arguments))
    if origin in _SEQUENCES:
        return "a list"
    if origin in _MAPPINGS:
        return "a dict"
    if origin is type(None):
        return "None"
    if origin is abc.Callable:
        return "a reference to a @gin.configurable"
    parts = " or ".join(f"@{name}()" for name in _parts_of(origin))
    return _WORDS.get(origin) or parts or f"a {origin.__name__}"
