"""What plays a game. Evaluation, replays and opponents see only these interfaces."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import gymnasium
import numpy as np

from gameagents.config.job import named
from gameagents.config.resolution import Config
from gameagents.envs.batch import put, take
from gameagents.envs.checks import ObservationCheck
from gameagents.envs.interface import Arrays, Interface
from gameagents.envs.launch import env_maker
from gameagents.envs.seats import ACTING, SeatedInterface, Seats, acting_rows
from gameagents.errors import InputError, RunError

if TYPE_CHECKING:
    import torch

Prefix = str | tuple[str, ...]
"""The start of some weights' names, or several, as `str.startswith` takes them."""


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

    def reset(self, games: np.ndarray) -> None:
        self._player.reset(self._numbers(games).ravel())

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


class Agent(ABC):
    """A way of playing one game. A learner that brings its own kind writes the abstract methods."""

    has_memory = True
    """False promises that each choice depends on its observation alone, so steps can be judged in batches."""

    def __init__(self, interface: Interface, config: Config) -> None:
        self.interface = interface
        self.config = config
        self.name = "agent"
        self._solo_players: dict[tuple[bool, int], Player] = {}
        self._held_actions: list[Arrays] = []

    @abstractmethod
    def player(self, games: int, greedy: bool = False) -> Player:
        """A player for so many games. It takes its random numbers from torch's global generator."""

    def weights(self) -> Arrays:
        """All that training changes."""
        return {}

    def load_weights(self, weights: Arrays) -> None:  # noqa: B027 - baselines have no weights
        """Take what `weights` gave. The core has checked the names and shapes."""

    def parts(self) -> Mapping[str, Prefix]:
        """The prefixes of weight names that `start.part` can choose, by name."""
        return {}

    def freeze(self, names: Collection[str]) -> None:
        """Keep these weights as they are during training."""
        raise InputError(f"start.freeze: agents of learner {self.config.learner.name!r} cannot be frozen")

    def to(self, device: "torch.device", precision: str = "fp32") -> None:  # noqa: B027 - only torch agents can move
        """Move to the device on which it is to run. Only training asks for another precision."""

    @property
    def game(self) -> str:
        return self.config.game.name

    @property
    def game_settings(self) -> dict[str, Any]:
        return dict(self.config.values[self.config.game.gin_name])

    def config_for(self, game: str) -> Config:
        """The agent's settings, on a game that a stored file names."""
        if game == self.game:
            return self.config
        config = self.config.changed(named(game=game))
        config.refuse_without_consent("a replay")
        return config

    def make_env(self, render_mode: str | None = None) -> gymnasium.Env:
        """The agent's game, with the agent's settings."""
        return env_maker(self.config, render_mode)()

    def act(self, observation: Any, info: Mapping[str, Any] | None = None, *, greedy: bool = False) -> Any:
        """Give the action for one observation of the game's Gymnasium environment.

        `info` is needed only where the mask is not in the observation; it is read from "action_mask".
        In a game with seats it plays all that are acting, or takes one seat's observation.
        An agent that was trained with `env.action_repeat` holds each action for as many calls.
        """
        interface, mask = self._interface_for(observation), None
        if interface.mask_is_outside:
            mask = interface.mask_in(info or {})
            if mask is None:
                raise InputError(
                    f"game {self.game!r} gives its mask in {interface.mask_source}, "
                    "so call act(observation, {'action_mask': mask})"
                )
        try:
            arrays = interface.encode([observation], [mask])
            self._check_observation(arrays)
        except RunError as error:
            raise InputError(
                f"game {self.game!r}: {error}. agent.make_env() gives the game with this agent's settings."
            ) from None
        key = greedy, arrays.get(ACTING, np.zeros(0)).size
        if key not in self._solo_players:
            self._solo_players, self._held_actions = {key: player_for(self, interface, 1, greedy)}, []
        if not (self._held_actions and interface.is_legal(arrays, self._held_actions[0]).all()):
            chosen = self._solo_players[key].act(np.zeros(1, np.int64), arrays)
            self._held_actions = [chosen] * (1 if ACTING in arrays else self.config.env.action_repeat)
        return interface.actions(self._held_actions.pop())[0]

    def _interface_for(self, observation: Any) -> Interface:
        """A whole observation of a game with seats asks for the actions of all."""
        own, is_dict = self.interface, isinstance(observation, Mapping)
        is_entry = any(leaf.path[:1] == ("acting",) for leaf in own.observation_leaves)
        if not (is_dict and "seats" in observation and "acting" in observation) or is_entry:
            return own
        names = [str(seat) for seat in range(len(observation["acting"]))]
        return SeatedInterface(own, Seats(names, own.observation_space, own.action_space))

    @cached_property
    def _check_observation(self) -> ObservationCheck:
        return ObservationCheck(self.interface)

    def reset(self) -> None:
        """Tell `act` that a new episode begins."""
        self._solo_players, self._held_actions = {}, []
