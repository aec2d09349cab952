"""What plays a game. Evaluation, replays and opponents see only these interfaces."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any

import gymnasium

from gameagents.agents.direct import DirectPlay, Infos
from gameagents.agents.players import Player
from gameagents.config.job import named
from gameagents.config.resolution import Config
from gameagents.envs.batch import take
from gameagents.envs.interface import Arrays, Interface
from gameagents.envs.launch import env_maker
from gameagents.errors import InputError

if TYPE_CHECKING:
    import torch

Prefix = str | tuple[str, ...]
"""The start of some weights' names, or several, as `str.startswith` takes them."""


class Agent(ABC):
    """A way of playing one game. A learner that brings its own kind writes the abstract methods."""

    has_memory = True
    """False promises that each choice depends on its observation alone, so steps can be judged in batches."""

    def __init__(self, interface: Interface, config: Config) -> None:
        self.interface = interface
        self.config = config
        self.name = "agent"
        self._direct = DirectPlay(self)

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
    def acting(self) -> "Agent":
        """The agent that makes its choices. It is another only in one that holds several."""
        return self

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
        return self._direct.act([observation], [info or {}], greedy)[0]

    def act_batch(self, observations: Any, infos: Infos = None, *, greedy: bool = False) -> Any:
        """Like `act`, for several environments at once.

        A list of observations gives a list of actions. A vector environment's observations give the
        actions that it takes. Each row has a memory of its own, while the number of rows stays the same.
        """
        return self._direct.act(observations, infos, greedy)

    def probabilities(self, observation: Any, info: Infos = None) -> Any:
        """The chance of each choice, for one observation or a batch. It leaves the agent's memory as it is.

        It is an array, or with several heads a dict of them by name, in which each head follows the
        likeliest choices of the earlier ones. Heads of switches or real numbers are left out.
        """
        assessment, rows = self._direct.assess(observation, info)
        if not (chances := take(assessment.probabilities, rows)):
            raise InputError(f"game {self.game!r} has no head that chooses one of several")
        return chances if len(self.interface.action.heads) > 1 else next(iter(chances.values()))

    def value(self, observation: Any, info: Infos = None) -> Any:
        """The discounted return that the critic expects: a float, or an array for a batch or for seats."""
        assessment, rows = self._direct.assess(observation, info)
        if assessment.value is None:
            raise InputError(f"{self.name} has no critic")
        value = assessment.value[rows]
        return value if value.ndim else float(value)

    def reset(self, rows: Any = None) -> None:
        """Tell `act` that a new episode begins. For `act_batch`, `rows` are indices or flags of those."""
        self._direct.reset(rows)
