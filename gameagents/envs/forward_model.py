"""A game's rules as a search uses them: moves are tried on copies of its state."""

import math
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from gameagents.envs.interface import Arrays, Interface
from gameagents.errors import InputError
from gameagents.specs import ActionSpec, Categorical, Point

MAX_MOVES = 50_000  # Go has 362, and chess as OpenSpiel numbers it 4,674.
MAX_PLAYOUT_STEPS = 1000


class Positions(NamedTuple):
    """Moments of some games, in each of which one seat is to move."""

    states: list[Any]
    movers: np.ndarray
    observation: Arrays
    """What each mover sees."""


class Successors(NamedTuple):
    """What one move in each of some positions has led to."""

    rewards: np.ndarray
    """[position, seat]"""
    continues: np.ndarray
    positions: Positions
    """One for each game that `continues`."""


class Moves(NamedTuple):
    """All the legal moves of some positions, in their order. A move has a choice for every head."""

    positions: np.ndarray
    """For each move, the number of its position."""
    actions: Arrays
    counts: np.ndarray
    """For each position, the number of its moves."""

    @property
    def starts(self) -> np.ndarray:
        return self.counts.cumsum() - self.counts


def legal_moves(spec: ActionSpec, observation: Arrays) -> Moves:
    """The moves that the masks in `observation` allow. A head that a move does not use has the choice 0."""
    count = len(next(iter(observation.values())))
    positions = np.arange(count)
    actions: Arrays = {}
    for name, head in spec.heads.items():
        assert isinstance(head, Categorical | Point)
        if head.mask is None:
            legal = np.ones((len(positions), head.size), bool)
        else:
            legal = observation[head.mask][(positions, actions[head.given]) if head.given else positions]
        if spec.users(name) is not None:
            legal[~spec.in_use(name, actions | {name: positions})] = np.arange(head.size) == 0
        earlier, choices = legal.nonzero()
        positions = positions[earlier]
        actions = {key: chosen[earlier] for key, chosen in actions.items()} | {name: choices}
    counts = np.bincount(positions, minlength=count)
    if not counts.all():
        raise InputError("the game's masks allow no move, although the episode goes on")
    return Moves(positions, actions, counts)


def cannot_search(reason: str) -> InputError:
    return InputError(f"this game cannot be searched, as {reason}")


class ForwardModel(ABC):
    """Plays moves on states of one game. A game can supply a fast one of its own, as `forward_model()`."""

    def __init__(self, interface: Interface, teams: tuple[int, ...]) -> None:
        """`interface` is that of one seat, and `teams` has the number of each seat's team."""
        self.interface, self.teams = interface, teams
        self.generator = np.random.default_rng(0)
        """The source of all its chance. The game's own would give away the future."""
        spec = interface.action
        for name, head in spec.heads.items():
            if not isinstance(head, Categorical | Point):
                raise cannot_search(
                    f"its moves cannot be listed: the head {name!r} is not one choice of several"
                )
        signatures = [each.arguments for each in spec.functions] or [tuple(spec.heads)]
        free = {name: head.size for name, head in spec.heads.items() if name not in spec.masks}
        if (most := sum(math.prod(free.get(name, 1) for name in used) for used in signatures)) > MAX_MOVES:
            raise cannot_search(f"a position has up to {most:,} moves, and the limit is {MAX_MOVES:,}")

    @abstractmethod
    def state_of(self, env: Any) -> Any:
        """The present state of one of the game's environments. It is read only until that moves on."""

    @abstractmethod
    def play(self, states: list[Any], movers: np.ndarray, actions: Arrays) -> Successors:
        """Play one move in each state. The `states` must stay as they are."""

    def play_out(self, positions: Positions) -> np.ndarray:
        """[position, seat]: the sum of the rewards when all seats play at random to the end."""
        returns, playing = (
            np.zeros((len(positions.states), len(self.teams))),
            np.arange(len(positions.states)),
        )
        for step in range(MAX_PLAYOUT_STEPS):
            if not len(playing):
                break
            moves = legal_moves(self.interface.action, positions.observation)
            chosen = moves.starts + self.generator.integers(moves.counts)
            actions = {name: choices[chosen] for name, choices in moves.actions.items()}
            play = self._play_in_place if step else self.play
            rewards, continues, positions = play(positions.states, positions.movers, actions)
            returns[playing] += rewards
            playing = playing[continues]
        return returns

    def _play_in_place(self, states: list[Any], movers: np.ndarray, actions: Arrays) -> Successors:
        """As `play`, for states that are not needed again."""
        return self.play(states, movers, actions)
