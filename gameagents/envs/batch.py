"""The core's view of many games: any subset can be reset or stepped, and nothing resets by itself."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from gameagents.envs.forward_model import ForwardModel, Positions
from gameagents.envs.interface import Arrays, Interface
from gameagents.envs.signals import add_signals
from gameagents.specs import ActionSpec, Boolean, Real

Seeds = Sequence[int] | None
State = dict[str, Any]


class Outcome(NamedTuple):
    """One row for each game that was stepped. Where any of the three flags is set, reset the game."""

    observation: Arrays
    reward: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    void: np.ndarray
    """The step did not take place, as the game crashed or only reset. Its episode does not count."""
    signals: Arrays

    @property
    def ended(self) -> np.ndarray:
        return self.terminated | self.truncated | self.void

    @classmethod
    def empty(cls, interface: Interface, count: int) -> Self:
        terminated, truncated, void = np.zeros((3, count), bool)
        return cls(blank_observations(interface, count), np.zeros(count), terminated, truncated, void, {})

    def put(self, rows: np.ndarray, other: "Outcome") -> None:
        """Replace these rows. Only their signals are added to."""
        put(self.observation, rows, other.observation)
        for own, others in zip(self[1:5], other[1:5], strict=True):
            own[rows] = others
        add_signals(self.signals, len(self.reward), rows, other.signals)


def take(arrays: dict[str, Any], rows: Any) -> dict[str, Any]:
    return {key: array[rows] for key, array in arrays.items()}


def put(arrays: Arrays, rows: Any, values: Arrays) -> None:
    for key, array in arrays.items():
        array[rows] = values[key]


def joined(pieces: Sequence[Any], join: Callable[[Any], Any] = np.concatenate) -> Any:
    """The pieces are all arrays, all None, or all dicts of such pieces, which are joined key by key."""
    if isinstance(pieces[0], dict):
        return {key: joined([piece[key] for piece in pieces], join) for key in pieces[0]}
    return None if pieces[0] is None else join(pieces)


def blank_observations(interface: Interface, count: int) -> Arrays:
    """Zeros, with every action legal."""
    masks, layout = interface.mask_shapes, interface.layout
    return {key: np.full((count, *shape), key in masks, dtype) for key, (shape, dtype) in layout.items()}


def blank_actions(spec: ActionSpec, count: int) -> Arrays:
    rows = {name: head.size for name, head in spec.heads.items() if isinstance(head, Boolean | Real)}
    choices: Arrays = {name: np.zeros(count, np.int64) for name in spec.heads}
    return choices | {name: np.zeros((count, size), np.float32) for name, size in rows.items()}


class Batch(ABC):
    """In all methods `games` holds ascending indices. The caller owns the arrays that it gets."""

    interface: Interface
    size: int

    @abstractmethod
    def reset(self, games: np.ndarray, seeds: Seeds = None) -> Arrays: ...

    @abstractmethod
    def step(self, games: np.ndarray, actions: Arrays) -> Outcome: ...

    @abstractmethod
    def get_state(self) -> State | None:
        """None if the games cannot be saved."""

    @abstractmethod
    def set_state(self, state: State) -> bool:
        """Tell whether the games are now exactly as they were."""

    @abstractmethod
    def draw(self, game: int) -> np.ndarray | None: ...

    @abstractmethod
    def close(self) -> None: ...

    def observe_as(self, other: "Batch") -> Arrays | None:
        """Take over the state of the same game with other settings, and observe that, if the game can."""
        return None

    def as_text(self, game: int) -> str | None:
        """What the player to move sees, in the game's own words, if it has any."""
        return None

    def forward_model(self) -> ForwardModel:
        """Only games that were opened for searching have one."""
        raise NotImplementedError

    def positions(self, games: np.ndarray) -> Positions:
        """Where these games stand, for their `forward_model`."""
        raise NotImplementedError

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
