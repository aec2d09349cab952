"""Rates that change over a run. Progress goes from 0 at its start to 1 at the end of its budget."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from gameagents.errors import InputError
from gameagents.limits import Fraction, NonNegative


class Schedule(ABC):
    """A number that depends on the run's progress."""

    @abstractmethod
    def __call__(self, progress: float) -> float: ...


Rate = NonNegative | Schedule


def rate_at(rate: float | Schedule, progress: float) -> float:
    """The value of a number or a schedule, at a progress from 0 to 1."""
    return float(rate(progress)) if callable(rate) else rate


@dataclass(frozen=True)
class Linear(Schedule):
    """A straight line from `start` to `end`."""

    start: NonNegative
    end: NonNegative = 0.0

    def __call__(self, progress: float) -> float:
        return self.start + (self.end - self.start) * progress


@dataclass(frozen=True)
class Cosine(Schedule):
    """Half a cosine wave from `start` to `end`."""

    start: NonNegative
    end: NonNegative = 0.0

    def __call__(self, progress: float) -> float:
        return self.end + (self.start - self.end) * (1 + math.cos(math.pi * progress)) / 2


@dataclass(frozen=True)
class Piecewise(Schedule):
    """Straight lines between (progress, value) points, and level beyond the outer ones."""

    points: tuple[tuple[Fraction, NonNegative], ...]

    def __post_init__(self) -> None:
        if not self.points or any(before[0] > after[0] for before, after in pairwise(self.points)):
            raise InputError("piecewise.points must be (progress, value) pairs in order of progress")

    def __call__(self, progress: float) -> float:
        places, values = zip(*self.points, strict=True)
        return float(np.interp(progress, places, values))
