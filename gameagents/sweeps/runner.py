"""Takes a run to its next mark and scores it, in a worker process or on a node of a cluster."""

import math
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from gameagents.errors import RunError, game_fault
from gameagents.evaluation.scores import evaluate
from gameagents.registry import PluginSource
from gameagents.seeds import derive_seed
from gameagents.storage.agents import load
from gameagents.storage.run_folder import RunFolder
from gameagents.sweeps.run_transfer import Files, pack_all, unpack
from gameagents.training.runs import resume, train
from gameagents.training.status import Status, budget_shares

# The most training that is lost with a node. Each return of the folder starts the games again.
_SECONDS_AWAY = 300.0


@dataclass(frozen=True, kw_only=True)
class Task:
    folder: Path
    games: list[str]
    """The run's own, and then those of its stages and clients. The user has agreed to all."""
    gin: Path
    gin_text: str
    seed: int
    threads: int | None
    device: str | None
    until: float
    """A share of the run's budget."""
    episodes: int
    greedy: bool
    stop_file: Path | None = None
    """Training pauses once this exists."""
    files: Files | None = None
    """What the folder holds, for a host on another machine."""


@dataclass(frozen=True)
class Result:
    score: float | None = None
    """None if training paused before the mark, or failed."""
    finished: bool = False
    error: str | None = None
    files: Files = field(default_factory=dict)


def scoring_seed(run_seed: int) -> int:
    """Apart from the default of `eval` and `report`, whose episodes so have no part in the choice."""
    return derive_seed(run_seed, "sweep")


class Runner:
    def __init__(self, plugins: Sequence[PluginSource]) -> None:
        self._plugins = plugins

    def carry_out(self, task: Task) -> Result:
        if task.files is None:
            return self._attempt(task, math.inf)
        with tempfile.TemporaryDirectory(prefix="gameagents-") as scratch:
            here = replace(task, folder=Path(scratch, task.folder.name), gin=Path(scratch, task.gin.name))
            here.gin.write_text(task.gin_text, encoding="utf-8")
            unpack(task.files, RunFolder(here.folder))
            result = self._attempt(here, _SECONDS_AWAY)
            changed = dict(pack_all(RunFolder(here.folder)).items() - task.files.items())
        error = result.error and result.error.replace(scratch, str(task.folder.parent))
        return replace(result, error=error, files=changed)

    def _attempt(self, task: Task, seconds: float) -> Result:
        folder, deadline = RunFolder(task.folder), time.monotonic() + seconds
        try:
            ended = _completion(folder) < task.until and self._train(task, folder, deadline)
            completion = 1 if ended else _completion(folder)
            if completion < task.until:
                return Result()
            return Result(self._score(task, folder), completion >= 1)
        except Exception as error:  # A full disk is no fault of the trial's, so it ends the sweep.
            if isinstance(error.__cause__, OSError) and isinstance(error, RunError):
                raise
            return Result(error=str(game_fault("the run", error)))

    def _train(self, task: Task, folder: RunFolder, deadline: float) -> bool:
        """Say whether the run has ended, and not just paused."""

        def pause(status: Status) -> bool:
            stopped = task.stop_file is not None and task.stop_file.exists()
            return stopped or time.monotonic() > deadline or (status.completion or 0) >= task.until

        common: dict[str, Any] = {"plugins": self._plugins, "callbacks": [pause], "progress": False}
        common["device"] = task.device
        if folder.record_file.exists():
            run = resume(folder.path, game=task.games, **common)
        else:
            settings = {} if task.threads is None else {"run.threads": task.threads}
            run = train(gin=task.gin, settings=settings, seed=task.seed, out=folder.path, **common)
        if run.stop_reason == "callback":
            folder.write_record({**folder.read_record(), "state": "interrupted"})
        return run.stop_reason != "callback"

    def _score(self, task: Task, folder: RunFolder) -> float:
        agent = load(folder.path, game=task.games[0], plugins=self._plugins)
        score = evaluate(agent, task.episodes, seed=scoring_seed(task.seed), greedy=task.greedy).mean_return
        if not math.isfinite(score):
            raise RunError(f"its mean return is {score}")
        return score


def _completion(folder: RunFolder) -> float:
    """As of the run's last start or pause, which a checkpoint holds."""
    if not folder.record_file.exists():
        return 0.0
    record = folder.read_record()
    return max(budget_shares(record["config"]["run"], record).values())
