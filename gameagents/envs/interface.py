"""Translates between a game's own observations and actions, and the core's named arrays."""

import dataclasses
import logging
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces

from gameagents import specs
from gameagents.envs.inference import infer_entry, infer_heads
from gameagents.envs.masks import MASK_KEYS, flat_mask, infer_action
from gameagents.envs.spaces import (
    Leaf,
    assemble,
    attribute,
    characters,
    leaves,
    space_from_json,
    space_to_json,
)
from gameagents.envs.spec_json import spec_from_json, spec_to_json
from gameagents.errors import BadOutput, InputError
from gameagents.specs import ActionSpec, Boolean, Categorical, Entry, Head, Layers, Point, Real

Arrays = dict[str, np.ndarray]
"""Observations by entry and mask, or actions by head, with one row a game."""

# torch has few operations on these types.
_WIDER_TYPES = {"uint16": np.int32, "uint32": np.int64, "uint64": np.int64}
_SIDES = ("observation", "action")
_log = logging.getLogger(__name__)


@dataclasses.dataclass
class Interface:
    """A game's spaces with their specs. An agent fits any game whose interface equals its own."""

    observation_space: spaces.Space
    action_space: spaces.Space
    observation: dict[str, Entry]
    action: ActionSpec
    mask_source: str | None = None
    """For masks that were not declared: "info", "action_masks()", or the key in the observation."""

    def __post_init__(self) -> None:
        self.observation_leaves = list(leaves(self.observation_space, "observation"))
        self._action_leaves = list(leaves(self.action_space, "action"))
        heads = self.action.heads
        self._heads_of = {
            leaf.name: [leaf.name] if leaf.name in heads else list(infer_heads(leaf, split_switches=True))
            for leaf in self._action_leaves
        }
        self.mask_shapes = {key: self._mask_shape(head) for head, key in self.action.masks.items()}

    @classmethod
    def of(cls, env: Any) -> "Interface":
        """Read a plain or vector environment. One that declares no `action_spec` is reset, to find masks."""
        observation_space = getattr(env, "single_observation_space", None) or env.observation_space
        action_space = getattr(env, "single_action_space", None) or env.action_space
        action, source = attribute(env, "action_spec"), None
        if not isinstance(action, ActionSpec):
            action, source = infer_action(env, observation_space, action_space)
        declared = attribute(env, "observation_spec")
        declared = dict(declared) if isinstance(declared, Mapping) else {}
        observation = {
            leaf.name: declared.pop(leaf.name, None) or infer_entry(leaf)
            for leaf in leaves(observation_space, "observation")
            if leaf.name not in action.masks.values() and leaf.path[:1] != (source,)
        }
        if not action.masks and (unused := [name for name in observation if name in MASK_KEYS]):
            _log.warning(f"The observation {unused[0]!r} masks nothing, as no head names it as its mask.")
        if declared:
            raise InputError(f"observation_spec names {sorted(declared)}, which the observation space lacks")
        interface = cls(observation_space, action_space, observation, action, source)
        interface._check_declarations()
        return interface

    @property
    def seat(self) -> "Interface":
        """That of one player, which in a game for one is the game's own."""
        return self

    def encode(self, observations: Sequence[Any], masks: Sequence[Any] = ()) -> Arrays:
        """Stack single observations. `masks` come from `outside_mask`."""
        try:
            columns = [[leaf.pick(item) for item in observations] for leaf in self.observation_leaves]
            if self.mask_source is not None and not self.mask_is_outside:
                masks = [self._join_masks(item[self.mask_source]) for item in observations]
            return self._encode(columns, masks, len(observations))
        except (ValueError, KeyError, IndexError, TypeError) as error:
            raise BadOutput(f"an observation or mask does not fit its space: {error!r}") from error

    def encode_batch(self, batch: Any, count: int, mask: Any = None) -> Arrays:
        """Take a vector environment's observations, without copying where their types allow."""
        if self.mask_source is not None and not self.mask_is_outside:
            mask = self._join_masks(batch[self.mask_source], (count,))
        elif mask is None:
            mask = [None] * count
        return self._encode([leaf.pick(batch) for leaf in self.observation_leaves], mask, count)

    @cached_property
    def layout(self) -> dict[str, tuple[tuple[int, ...], np.dtype]]:
        """The shape and type of each array of one encoded observation."""
        kinds = [leaf.space for leaf in self.observation_leaves]
        blanks = [[""] if isinstance(each, spaces.Text) else np.zeros((1, *each.shape)) for each in kinds]
        return {key: (array.shape[1:], array.dtype) for key, array in self._encode(blanks, [None], 1).items()}

    @property
    def mask_is_outside(self) -> bool:
        return self.mask_source in ("info", "action_masks()")

    def outside_mask(self, env: Any, info: Mapping[str, Any], batch_shape: tuple[int, ...] = ()) -> Any:
        """A copy of the mask that goes with the latest observation, if it is not part of it."""
        if self.mask_source == "info":
            return self.mask_in(info, batch_shape)
        mask = attribute(env, "action_masks")() if self.mask_is_outside else None
        return self._join_masks(mask, batch_shape)

    def mask_in(self, info: Mapping[str, Any], batch_shape: tuple[int, ...] = ()) -> np.ndarray | None:
        return self._join_masks(next((info[key] for key in MASK_KEYS if key in info), None), batch_shape)

    def observations(self, arrays: Arrays) -> list[Any]:
        """The inverse of `encode`."""
        columns: list[Any] = []
        for leaf in self.observation_leaves:
            column, space = arrays[leaf.name], leaf.space
            if isinstance(space, spaces.Text):
                alphabet = ["", *characters(space)]
                columns.append(["".join(alphabet[token] for token in row) for row in column])
                continue
            if self.has_layers_last(leaf):
                column = np.moveaxis(column, 1, -1)
            column = column.reshape(len(column), *space.shape) + getattr(space, "start", False)
            columns.append(column.astype(space.dtype))
        return _rows(self.observation_space, columns)

    def actions(self, heads: Arrays) -> list[Any]:
        """One action for each game, in the game's own terms."""
        return _rows(self.action_space, [self._decode(leaf, heads) for leaf in self._action_leaves])

    def action_batch(self, heads: Arrays) -> Any:
        """The actions as a vector environment takes them."""
        columns = (self._decode(leaf, heads) for leaf in self._action_leaves)
        return assemble(self.action_space, columns.__next__)

    def encode_actions(self, actions: Sequence[Any]) -> Arrays:
        """The inverse of `actions`."""
        columns = ([leaf.pick(action) for action in actions] for leaf in self._action_leaves)
        return self.from_own_terms(self._as_arrays(columns))

    def own_terms(self, heads: Arrays) -> Arrays:
        """The actions as the game takes them, in one array for each space. Text becomes tokens."""
        return self._as_arrays(self._decode(leaf, heads) for leaf in self._action_leaves)

    def from_own_terms(self, arrays: Arrays) -> Arrays:
        heads = {}
        for leaf in self._action_leaves:
            names, space = self._heads_of[leaf.name], leaf.space
            head, column = self.action.heads[names[0]], arrays[leaf.name].reshape(len(arrays[leaf.name]), -1)
            if isinstance(head, Real | Boolean):
                heads[leaf.name] = column.astype(np.float32)
                continue
            column = column.astype(np.int64) - _first_values(space)
            if isinstance(space, spaces.Text):
                column = (column - 1) % (len(space.character_set) + 1)
            elif isinstance(head, Point) and column.shape[1] == 2:
                column = column[:, 1:] * head.width + column[:, :1]
            heads.update(zip(names, np.ascontiguousarray(column.T), strict=True))
        return heads

    def in_use(self, head: str, actions: Arrays) -> np.ndarray:
        return self.action.in_use(head, actions)

    def is_legal(self, observation: Arrays, actions: Arrays) -> np.ndarray:
        rows = np.arange(len(next(iter(actions.values()))))
        legal = np.ones(len(rows), bool)
        for name, key in self.action.masks.items():
            given = getattr(self.action.heads[name], "given", None)
            mask = observation[key] if given is None else observation[key][rows, actions[given]]
            are_switches = isinstance(self.action.heads[name], Boolean)
            allowed = (mask >= actions[name]).all(1) if are_switches else mask[rows, actions[name]]
            legal &= allowed | ~self.in_use(name, actions)
        return legal

    def to_json(self) -> dict[str, Any]:
        both_spaces = {f"{key}_space": space_to_json(getattr(self, f"{key}_space")) for key in _SIDES}
        both_specs = {key: spec_to_json(getattr(self, key)) for key in _SIDES}
        return {**both_spaces, **both_specs, "mask_source": self.mask_source}

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> "Interface":
        observation_space, action_space = (space_from_json(fields[f"{key}_space"]) for key in _SIDES)
        observation, action = (spec_from_json(fields[key]) for key in _SIDES)
        return cls(observation_space, action_space, observation, action, fields["mask_source"])

    def differences(self, other: "Interface", names: tuple[str, str]) -> list[str]:
        """What keeps an agent made for one of the two from playing the other."""
        own, others = self._outline(), other._outline()
        return [
            f"{key}: {names[0]} has {_brief(own.get(key))}, {names[1]} has {_brief(others.get(key))}"
            for key in own | others
            if own.get(key) != others.get(key)
        ]

    def _outline(self) -> dict[str, Any]:
        entries = {f"observation {name!r}": entry for name, entry in self.observation.items()}
        heads = {f"action {name!r}": head for name, head in self.action.heads.items()}
        return {**entries, **heads, "functions": self.action.functions}

    def _encode(self, columns: list[Any], masks: Any, count: int) -> Arrays:
        arrays = {}
        for leaf, column in zip(self.observation_leaves, columns, strict=True):
            space, name = leaf.space, leaf.name
            if isinstance(space, spaces.Text):
                arrays[name] = _tokens(space, column)
            elif name in self.mask_shapes:
                arrays[name] = _stacked(leaf, column, bool).reshape(count, *self.mask_shapes[name])
            else:
                array = _stacked(leaf, column, _WIDER_TYPES.get(space.dtype.name, space.dtype))
                if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
                    array = array - space.start
                if self.has_layers_last(leaf):
                    array = np.ascontiguousarray(np.moveaxis(array, -1, 1))
                shape = self.observation[name].shape if name in self.observation else space.shape
                arrays[name] = array.reshape(count, *shape)
        if self.mask_source is not None:
            sizes = [shape[0] for shape in self.mask_shapes.values()]
            # A game need not give a mask with its final observation.
            if isinstance(masks, list):
                masks = [np.ones(sum(sizes)) if mask is None else mask for mask in masks]
            joined = np.asarray(masks).astype(bool).reshape(count, -1)
            if joined.shape[1] != sum(sizes):
                raise BadOutput(f"the mask has {joined.shape[1]} entries, but the actions need {sum(sizes)}")
            parts = np.split(joined, np.cumsum(sizes)[:-1], axis=1)
            arrays.update(zip(self.mask_shapes, parts, strict=True))
        return arrays

    def _join_masks(self, mask: Any, batch_shape: tuple[int, ...] = ()) -> np.ndarray | None:
        """Put the masks of all heads end to end. They may come so, or nested like the action space."""
        if mask is None:
            return None
        if isinstance(mask, Mapping):
            mask = [leaf.pick(mask) for leaf in self._masked_leaves]
        joined, is_given = flat_mask(mask, batch_shape), self._columns_of_flags
        if is_given is None or joined.shape[-1] != is_given.sum():
            return joined
        pairs = np.ones((*batch_shape, len(is_given)), bool)
        pairs[..., is_given] = joined
        return pairs

    @cached_property
    def _masked_leaves(self) -> list[Leaf]:
        return [leaf for leaf in self._action_leaves if self._heads_of[leaf.name][0] in self.action.masks]

    @cached_property
    def _columns_of_flags(self) -> np.ndarray | None:
        """The columns filled by a mask that says only which switches may be on. None without switches."""
        columns = [
            choice == 1 or not isinstance(leaf.space, spaces.MultiBinary)
            for leaf in self._masked_leaves
            for name in self._heads_of[leaf.name]
            for choice in range(self.action.heads[name].size)
        ]
        return None if all(columns) else np.array(columns)

    def _as_arrays(self, columns: Iterable[Any]) -> Arrays:
        return {
            name: _tokens(space, column) if isinstance(space, spaces.Text) else np.array(column)
            for (name, _, space), column in zip(self._action_leaves, columns, strict=True)
        }

    def has_layers_last(self, leaf: Leaf) -> bool:
        entry = self.observation.get(leaf.name)
        return isinstance(entry, Layers) and len(leaf.space.shape) == 3 and leaf.space.shape != entry.shape

    def _decode(self, leaf: Leaf, heads: Arrays) -> Any:
        names, space = self._heads_of[leaf.name], leaf.space
        head, column = self.action.heads[names[0]], heads[names[0]]
        if isinstance(head, Real):
            column = np.clip(column, head.low, head.high)
        elif isinstance(space, spaces.Discrete):
            column = column + space.start
        elif isinstance(head, Point):
            column = np.stack([column % head.width, column // head.width], axis=1) + _first_values(space)
        elif isinstance(head, Categorical):
            column = np.stack([heads[name] for name in names], axis=1) + _first_values(space)
        if isinstance(space, spaces.Text):
            alphabet = f"{characters(space)}\0"
            return tuple("".join(alphabet[token] for token in row).partition("\0")[0] for row in column)
        return column.reshape(len(column), *space.shape).astype(space.dtype, copy=False)

    def _mask_shape(self, name: str) -> tuple[int, ...]:
        head: Any = self.action.heads[name]
        return (head.size,) if head.given is None else (self.action.heads[head.given].size, head.size)

    def _check_declarations(self) -> None:
        expected = [name for names in self._heads_of.values() for name in names]
        if sorted(expected) != sorted(self.action.heads):
            raise InputError(f"action_spec must have the heads {expected}, not {list(self.action.heads)}")
        for leaf in self._action_leaves:
            declared = [self.action.heads[name] for name in self._heads_of[leaf.name]]
            inferred = infer_heads(leaf, split_switches=leaf.name not in self.action.heads)
            if _choices(declared, leaf) != _choices(list(inferred.values()), leaf):
                misfit = f"{declared}, which does not fit the space {leaf.space}"
                raise InputError(f"action_spec declares {misfit}")
        for name, key in self.action.pointers.items():
            entry, size = self.observation.get(key), self.action.heads[name].size
            if not isinstance(entry, specs.Entities) or entry.capacity != size:
                raise InputError(
                    f"head {name!r} points at {key!r}, which must be declared as Entities of {size}"
                )
        shapes = {name: entry.shape for name, entry in self.observation.items()}
        sizes = {leaf.name: np.prod(leaf.space.shape or ()) for leaf in self.observation_leaves}
        for name, shape in (shapes | ({} if self.mask_source else self.mask_shapes)).items():
            if name not in sizes:
                raise InputError(f"action_spec names the mask {name!r}, which the observation space lacks")
            if not isinstance(self.observation.get(name), specs.Tokens) and sizes[name] != np.prod(shape):
                raise InputError(f"observation {name!r} must have the shape {shape}, to fit its spec")


def _stacked(leaf: Leaf, column: Any, dtype: Any) -> np.ndarray:
    """[game, *shape]. Axes of length 1 and flattening do not matter, as they leave no doubt of the order."""
    shape = leaf.space.shape
    try:
        array = np.asarray(column, dtype)
    except ValueError:
        if len(given := {np.shape(row) for row in column}) == 1:
            raise
        wrong = max(given - {shape})
    else:
        if array.shape[1:] == shape:
            return array
        wrong = array.shape[1:]
        sides = [[side for side in each if side != 1] for each in (wrong, shape)]
        if math.prod(wrong) == math.prod(shape) and (sides[0] == sides[1] or min(map(len, sides)) == 1):
            return array.reshape(len(array), *shape)
    raise BadOutput(f"observation {leaf.name!r} is declared with the shape {shape}, but has {wrong}")


def _choices(heads: list[Head], leaf: Leaf) -> list[Any]:
    if isinstance(heads[0], Point) and not isinstance(leaf.space, spaces.Discrete):
        return [heads[0].width, heads[0].height]
    return [head.size if isinstance(head, Categorical | Point) else (type(head), head.size) for head in heads]


def _first_values(space: Any) -> Any:
    return np.ravel(getattr(space, "start", getattr(space, "low", 0))).astype(np.int64)


def _tokens(space: spaces.Text, texts: Sequence[str]) -> np.ndarray:
    ids = {character: index for index, character in enumerate(characters(space), 1)}
    tokens = np.zeros((len(texts), space.max_length), np.int32)
    for row, text in zip(tokens, texts, strict=True):
        row[: len(text)] = [ids[character] for character in text]
    return tokens


def _rows(space: spaces.Space, columns: list[Any]) -> list[Any]:
    # Games compare and index with their Discrete actions, which Python's integers do fastest.
    columns = [
        c.tolist() if isinstance(c, np.ndarray) and c.ndim == 1 and c.dtype.kind == "i" else c
        for c in columns
    ]
    return [assemble(space, iter(row).__next__) for row in zip(*columns, strict=True)]


def _brief(spec: Any) -> str:
    if not spec:
        return "none"
    if isinstance(spec, tuple):
        names = [item.name for item in spec]
        return f"{len(names)} ({', '.join(names[:12])}{', ...' if len(names) > 12 else ''})"
    if isinstance(spec, Entry):
        features = f" of {_brief(spec.features)}" if getattr(spec, "features", ()) else ""  # type: ignore[union-attr]
        return f"{type(spec).__name__} {spec.shape}{features}"
    return repr(replace(spec, labels=()) if isinstance(spec, Categorical) else spec)
