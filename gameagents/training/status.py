"""How far a run has come, and whether it should stop."""

from collections import Counter, deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from gameagents.agents.base import Agent
from gameagents.config.sections import RunSettings
from gameagents.learners.base import Advance


@dataclass(frozen=True)
class Status:
    """What callbacks are told after each update."""

    steps: int
    episodes: int
    seconds: float
    mean_return: float | None
    """Of the last `run.score_window` episodes."""
    mean_length: float | None
    completion: float | None
    """The share used of whichever budget will end the run first, if it has one."""
    metrics: Mapping[str, float]
    agent: Agent | None = field(default=None, repr=False, compare=False)
    """The one in training, and not a copy. A callback is always given it."""


Callback = Callable[[Status], bool | None]
"""Returning True stops the run."""


class Tally:
    def __init__(self, settings: RunSettings) -> None:
        self._settings = settings
        self.steps = 0
        self.episodes = 0
        self.seconds = 0.0
        self.totals: Counter[str] = Counter()
        self._scores: deque[float] = deque(maxlen=settings.score_window)
        self._lengths: deque[int] = deque(maxlen=settings.score_window)

    def add(self, advance: Advance, seconds: float) -> None:
        self.steps += advance.steps
        self.episodes += len(advance.episodes)
        self.seconds += seconds
        self.totals.update(advance.counts)
        self._scores.extend(episode.score for episode in advance.episodes)
        self._lengths.extend(episode.length for episode in advance.episodes)

    def forget_scores(self) -> None:
        self._scores.clear()
        self._lengths.clear()

    @property
    def mean_return(self) -> float | None:
        return fmean(self._scores) if self._scores else None

    @property
    def progress(self) -> float:
        """What schedules follow. Steps come first and time last, as only time differs between runs."""
        return min(1.0, next(iter(self._shares().values()), 0.0))

    def status(self, metrics: Mapping[str, float], agent: Agent | None = None) -> Status:
        shares = self._shares().values()
        completion = min(1.0, max(shares)) if shares else None
        mean_length = fmean(self._lengths) if self._lengths else None
        counts = self.steps, self.episodes, self.seconds
        return Status(*counts, self.mean_return, mean_length, completion, metrics, agent)

    def stop_reason(self, by_score: bool = True) -> str | None:
        target = self._settings.target_return if by_score else None
        if target is not None and len(self._scores) == self._scores.maxlen and fmean(self._scores) >= target:
            return "target_return"
        return next((budget for budget, share in self._shares().items() if share >= 1), None)

    def get_state(self) -> dict[str, Any]:
        counts = {"steps": self.steps, "episodes": self.episodes, "seconds": self.seconds}
        return {**counts, "scores": list(self._scores), "lengths": list(self._lengths), "totals": self.totals}

    def set_state(self, state: dict[str, Any]) -> None:
        self.steps, self.episodes, self.seconds = int(state["steps"]), state["episodes"], state["seconds"]
        self.totals = Counter(state.get("totals", {}))
        self._scores.extend(state["scores"])
        self._lengths.extend(state["lengths"])

    def _shares(self) -> dict[str, float]:
        return budget_shares(vars(self._settings), vars(self))


def budget_shares(budgets: Mapping[str, Any], spent: Mapping[str, Any]) -> dict[str, float]:
    """How much is used of each of a run's `budgets`, by the steps, episodes and seconds `spent`."""
    used = {"steps": spent["steps"], "episodes": spent["episodes"], "minutes": spent["seconds"] / 60}
    return {name: used[name] / budgets[name] for name in used if budgets[name] is not None}
