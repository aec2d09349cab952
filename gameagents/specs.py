"""What a game shows and what it accepts. Games, models and learners meet only here.

Specs are inferred from Gymnasium spaces. An environment that knows more sets `observation_spec`
(entries by observation key; any that it leaves out are inferred) and `action_spec`.
"""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import ClassVar

import numpy as np

__all__ = [
    "ActionSpec",
    "Boolean",
    "Categorical",
    "Entities",
    "Entry",
    "Feature",
    "Function",
    "Head",
    "Image",
    "Layers",
    "ObservationSpec",
    "Point",
    "Real",
    "Tokens",
    "Vector",
]


@dataclass(frozen=True)
class Feature:
    """One layer, column or element. Categorical values lie in [0, scale); scalars are divided by it."""

    name: str
    scale: float = 1.0
    _: KW_ONLY
    categorical: bool = False
    logarithmic: bool = False
    """For amounts that span magnitudes: models see log(1 + x) / log(1 + scale)."""


@dataclass(frozen=True)
class Layers:
    """A stack of feature layers, [layer, row, column]. A single layer may come as [row, column]."""

    features: tuple[Feature, ...]
    height: int
    width: int

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.features), self.height, self.width


@dataclass(frozen=True)
class Vector:
    """Numbers in a row. Without `features` they are all scalars, taken as they are."""

    size: int
    features: tuple[Feature, ...] = ()

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.size,)


@dataclass(frozen=True)
class Image:
    """Bytes, [row, column, channel]. A grey picture may come as [row, column]."""

    height: int
    width: int
    channels: int

    @property
    def shape(self) -> tuple[int, ...]:
        return self.height, self.width, self.channels


@dataclass(frozen=True)
class Entities:
    """A padded set, [entity, column]. A row whose first column is 0 is padding."""

    capacity: int
    features: tuple[Feature, ...]
    _: KW_ONLY
    position: tuple[str, ...] = ()
    """The columns that hold x and y, in the pixels of `point_head`."""
    point_head: str | None = None
    owner: str | None = None
    """The column that equals `own_value` for the player's own entities."""
    own_value: int = 1
    overflow: str = "drop_last"
    """Which entities the game leaves out when there are more than `capacity`."""

    @property
    def shape(self) -> tuple[int, ...]:
        return self.capacity, len(self.features)


@dataclass(frozen=True)
class Tokens:
    """A sequence of ids below `vocabulary`, padded at its end with 0."""

    length: int
    vocabulary: int

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.length,)


Entry = Layers | Vector | Image | Entities | Tokens
ObservationSpec = Mapping[str, Entry]


@dataclass(frozen=True)
class Categorical:
    """One choice of `size`. The game gets an integer."""

    size: int
    _: KW_ONLY
    mask: str | None = None
    """The observation key that marks the legal choices, [size]."""
    given: str | None = None
    """An earlier head on which the mask depends. The mask is then [that head's size, size]."""
    labels: tuple[str, ...] = ()
    over: str | None = None
    """The `Entities` entry of which it chooses one row. It then needs a mask, which forbids the padding."""


@dataclass(frozen=True)
class Point:
    """One pixel. The game gets (x, y); inside the core it is the index y * width + x."""

    height: int
    width: int
    _: KW_ONLY
    over: str | None = None
    """The observation entry whose pixels it points at."""
    mask: str | None = None
    given: str | None = None

    @property
    def size(self) -> int:
        return self.height * self.width


@dataclass(frozen=True)
class Boolean:
    """`size` independent switches."""

    size: int
    _: KW_ONLY
    mask: str | None = None
    """The observation key that marks the switches which may be on, [size]. It may mark none."""
    over: str | None = None
    """The `Entities` entry of whose rows it chooses any. It then needs a mask, which forbids the padding."""
    given: ClassVar[None] = None


@dataclass(frozen=True)
class Real:
    """Real numbers between bounds, which may be infinite."""

    low: tuple[float, ...]
    high: tuple[float, ...]

    @property
    def size(self) -> int:
        return len(self.low)


Head = Categorical | Point | Boolean | Real


@dataclass(frozen=True)
class Function:
    """One choice of the function head, with the argument heads that it uses."""

    name: str
    arguments: tuple[str, ...] = ()


@dataclass(frozen=True)
class ActionSpec:
    """Named heads, in the order in which they are chosen.

    With a `function_head`, choice i of that head is `functions[i]`, and any other head counts only
    when the chosen function lists it.
    """

    heads: Mapping[str, Head] = field(default_factory=dict)
    _: KW_ONLY
    function_head: str | None = None
    functions: tuple[Function, ...] = ()

    def __post_init__(self) -> None:
        earlier: list[str] = []
        for name, head in self.heads.items():
            if isinstance(head, Categorical | Point):
                if head.given is not None and (head.given not in earlier or head.mask is None):
                    raise ValueError(f"head {name!r} needs a mask, and {head.given!r} as an earlier head")
                earlier.append(name)
            if isinstance(head, Categorical) and len(head.labels) not in (0, head.size):
                raise ValueError(f"head {name!r} needs one label for each of its {head.size} choices")
        if unmasked := self.pointers.keys() - self.masks.keys():
            raise ValueError(f"head {min(unmasked)!r} points at a set, so it needs a mask for the empty rows")
        if self.function_head is None:
            return
        chooser = self.heads.get(self.function_head)
        if not isinstance(chooser, Categorical) or chooser.size != len(self.functions):
            raise ValueError(f"{self.function_head!r} must be a Categorical with one choice a function")
        if next(iter(self.heads)) != self.function_head:
            raise ValueError(f"the function head {self.function_head!r} must come first")
        for function in self.functions:
            if missing := set(function.arguments) - set(self.heads):
                raise ValueError(f"function {function.name!r} uses undeclared heads {sorted(missing)}")

    @property
    def masks(self) -> dict[str, str]:
        """The observation key of each masked head's mask."""
        choices = {name: head for name, head in self.heads.items() if not isinstance(head, Real)}
        return {name: head.mask for name, head in choices.items() if head.mask is not None}

    @property
    def pointers(self) -> dict[str, str]:
        """The entry of each head that chooses among a set's entities."""
        choices = {name: head for name, head in self.heads.items() if isinstance(head, Categorical | Boolean)}
        return {name: head.over for name, head in choices.items() if head.over is not None}

    def users(self, head: str) -> list[bool] | None:
        """For each function, whether it uses `head`; None if the head always counts."""
        if self.function_head in (None, head):
            return None
        return [head in function.arguments for function in self.functions]

    def in_use(self, head: str, actions: Mapping[str, np.ndarray]) -> np.ndarray:
        """For each of a batch of actions, whether its function uses `head`."""
        users = self.users(head)
        if users is None:
            return np.ones(len(actions[head]), bool)
        return np.array(users)[actions[str(self.function_head)]]

    def labels(self, head: str) -> tuple[str, ...]:
        """The names of a head's choices, if they have any."""
        if head == self.function_head:
            return tuple(function.name for function in self.functions)
        return getattr(self.heads[head], "labels", ())

    def describe(self, actions: Mapping[str, np.ndarray], row: int) -> str:
        """One of a batch of actions, in words: "Move_screen queued=now screen=(5, 2)"."""
        words = []
        for name, head in self.heads.items():
            choice, users = actions[name][row], self.users(name)
            if users is not None and not users[actions[str(self.function_head)][row]]:
                continue
            if isinstance(head, Point):
                word = f"({choice % head.width}, {choice // head.width})"
            elif isinstance(head, Categorical):
                word = self.labels(name)[choice] if self.labels(name) else str(choice)
            else:
                word = f"[{', '.join(f'{number:.3g}' for number in choice)}]"
            words.append(word if name == self.function_head or len(self.heads) == 1 else f"{name}={word}")
        return " ".join(words)
