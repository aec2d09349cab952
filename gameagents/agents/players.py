"""An agent at play in a batch of games."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gameagents.envs.batch import Batch, put, take
from gameagents.envs.interface import Arrays, Interface
from gameagents.envs.seats import ACTING, SeatedInterface, acting_rows

if TYPE_CHECKING:
    from gameagents.agents.base import Agent


class Assessment(NamedTuple):
    """What a policy thinks of given actions. Arrays have one row a game, and are keyed by head."""

    log_probs: Arrays
    """0 for a head that the action does not use."""
    best: Arrays
    """The likeliest choice, after the given choices of the earlier heads."""
    probabilities: Arrays
    """Of every choice, for categorical and point heads."""
    value: np.ndarray | None


class Player(ABC):
    """An agent at play in a batch of games. It remembers what it must of each game's episode."""

    @abstractmethod
    def act(self, games: np.ndarray, observation: Arrays) -> Arrays:
        """Choose for the games with these indices. `observation` has one row for each."""

    def assess(self, actions: Arrays) -> Assessment | None:
        """Judge any actions in the situations of the latest `act`. None for a player without a policy.

        A player that remembers its last action takes these for the ones that were played.
        """
        return None

    def roles(self) -> Arrays:
        """Which part of the agent chose in the latest `act`: a whole number a game, by a name like "skill".

        Replays store and show them. The names must be the same at every step.
        """
        return {}

    def take_seats(self, batch: Batch, seats: int) -> None:  # noqa: B027 - most players only observe
        """For a player that searches: its game number n is a seat in game n // `seats` of this `batch`."""

    def reset(self, games: np.ndarray) -> None:  # noqa: B027 - most players have no memory
        """Forget the episodes of these games."""

    def get_state(self) -> dict[str, Any]:
        """Its memory, so that a run in which it is the opponent resumes exactly."""
        return {}

    def set_state(self, state: dict[str, Any]) -> None:  # noqa: B027 - most players have no memory
        """Take what `get_state` gave."""


class TeamPlayer(Player):
    """Plays games with seats through a `player` to which each seat is a game of its own."""

    def __init__(self, player: Player, interface: SeatedInterface) -> None:
        self._player, self._seats = player, len(interface.seats)

    def act(self, games: np.ndarray, observation: Arrays) -> Arrays:
        self._acting = observation[ACTING]
        return self._spread(self._player.act(self._numbers(games)[self._acting], acting_rows(observation)))

    def assess(self, actions: Arrays) -> Assessment | None:
        if (own := self._player.assess(take(actions, self._acting))) is None:
            return None
        value = None if own.value is None else self._spread({"": own.value})[""]
        return Assessment(
            self._spread(own.log_probs), self._spread(own.best), self._spread(own.probabilities), value
        )

    def take_seats(self, batch: Batch, seats: int) -> None:
        self._player.take_seats(batch, seats * self._seats)

    def reset(self, games: np.ndarray) -> None:
        self._player.reset(self._numbers(games).ravel())

    def get_state(self) -> dict[str, Any]:
        return self._player.get_state()

    def set_state(self, state: dict[str, Any]) -> None:
        self._player.set_state(state)

    def _numbers(self, games: np.ndarray) -> np.ndarray:
        return games[:, None] * self._seats + np.arange(self._seats)

    def _spread(self, rows: Arrays) -> Arrays:
        spread = {
            key: np.zeros((*self._acting.shape, *own.shape[1:]), own.dtype) for key, own in rows.items()
        }
        put(spread, self._acting, rows)
        return spread


def player_for(agent: "Agent", interface: Interface, games: int, greedy: bool = False) -> Player:
    """For games with this `interface`, which may have seats."""
    if isinstance(interface, SeatedInterface):
        return TeamPlayer(agent.player(games * len(interface.seats), greedy), interface)
    return agent.player(games, greedy)
