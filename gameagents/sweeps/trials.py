"""One point of the space, and the scores of its runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

from gameagents.sweeps.space import Point

State = Literal["running", "complete", "pruned", "failed", "lost"]


@dataclass
class Trial:
    number: int
    point: Point
    """Empty for the baseline."""
    scores: list[list[float]]
    """[seed][mark], for those of `SweepSettings.marks` that each seed's run has reached."""
    state: State = "running"
    """A lost trial's processes kept dying. Unlike a failed one, it is tried again on resuming."""
    error: str | None = None

    @property
    def means(self) -> list[float]:
        """Over the seeds, for each mark that all have reached."""
        return [fmean(scores) for scores in zip(*self.scores, strict=False)]


def ranked(trials: Sequence[Trial]) -> list[Trial]:
    """The complete trials, best first. Of equals, the one that scored more on the way is better."""
    complete = [trial for trial in trials if trial.state == "complete"]
    return sorted(complete, key=lambda trial: (-trial.means[-1], -sum(trial.means), trial.number))
