"""The contract between the training loop and a learner."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, Protocol

from gameagents.agents import Agent
from gameagents.config.resolution import Config
from gameagents.envs.stepper import Episode, Stepper
from gameagents.errors import RunError
from gameagents.processes.hosts import Hosts
from gameagents.processes.process_group import ProcessGroup


class NotFinite(RunError):
    """Training has diverged. Nothing more is saved."""


@dataclass(frozen=True)
class Context:
    """What a learner is built with."""

    agent: Agent
    config: Config
    """`config.run` has the settings of `run`, and `config.values` all settings by gin name."""
    games: Callable[[], Stepper]
    """Starts the run's games at its first call. The loop saves, restores and closes them."""
    hosts: Hosts = field(default_factory=Hosts)
    team: ProcessGroup | None = None
    """The other learners, where `run.learners` is above 1."""
    member: "Callable[[int], Member] | None" = None
    """For a learner that `wraps` another: starts a run of that one with the given seed, in this process."""


@dataclass(frozen=True)
class Advance:
    """What one call of `Algorithm.advance` did. The loop logs its `metrics`."""

    steps: int
    episodes: Sequence[Episode] = ()
    metrics: Mapping[str, float] = field(default_factory=dict)
    finished: bool = False
    """The learner has nothing left to do."""
    counts: Mapping[str, int] = field(default_factory=dict)
    """Amounts that add up over the run, such as bits sent. Their totals are logged."""


class Algorithm(ABC):
    """A learner. Its random numbers come from torch's global generator, which the loop seeds and saves."""

    works_in_teams = False
    """Whether it pools its gradients through `Context.team`."""

    controls_several_seats = False
    """Whether it can train a team, whose observations and actions are [game, seat, ...]."""
    searches = False
    """Whether it plays every seat itself, and searches, through `gameagents.search.SelfPlay`."""

    @abstractmethod
    def advance(self, progress: float) -> Advance:
        """Learn a little, for seconds at most. `progress` is the share of the budget used so far."""

    @abstractmethod
    def get_state(self) -> dict[str, Any]:
        """All that resuming needs beside the agent's weights: arrays, tensors and JSON values."""

    @abstractmethod
    def set_state(self, state: dict[str, Any]) -> None: ...

    def close(self) -> None:  # noqa: B027 - most learners start nothing
        """End what it has started, other than the run's games."""


class Member(Protocol):
    """A run within a run, with its own agent, learner, games and random numbers. Its starter closes it."""

    agent: Agent
    learner: Algorithm
    steps: int

    @property
    def mean_return(self) -> float | None:
        """Of its latest `run.score_window` episodes."""

    def active(self) -> AbstractContextManager[None]:
        """Within it, torch draws the member's random numbers. Call its learner only there."""

    def count(self, advance: Advance) -> Advance:
        """Take note of what its learner has done. Gives that with the signals among the metrics."""

    def get_state(self) -> dict[str, Any]: ...

    def set_state(self, state: dict[str, Any]) -> None: ...

    def close(self) -> None: ...
