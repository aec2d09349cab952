"""The one training loop. It owns stopping, logging and saving, and nothing else."""

import contextlib
import math
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

from gameagents.compiling import CompileWatch
from gameagents.errors import RunError
from gameagents.files import write_errors
from gameagents.learners.base import NotFinite
from gameagents.processes.interrupts import DeferredSignals
from gameagents.storage.checkpoints import write_checkpoint
from gameagents.storage.metrics_log import MetricsLog
from gameagents.storage.run_folder import RunFolder
from gameagents.training.session import Session
from gameagents.training.status import Callback, Status
from gameagents.training.validation import SCORE, validate

_LOG_SECONDS = 2.0
_LOG_SHARE = 0.01  # of the budget, so that a short run still draws a curve


def _has_passed(period: int | None, before: int, steps: int) -> bool:
    """Whether a multiple of `period` lies after `before`, and up to `steps`."""
    return period is not None and steps // period > before // period


class Loop:
    def __init__(self, session: Session, folder: RunFolder, callbacks: Sequence[Callback]) -> None:
        self._session = session
        self._tally = session.tally
        self._folder = folder
        self._callbacks = callbacks
        self._saving = session.config.section("checkpoint")
        self._recording = session.config.section("record")
        self._validating_every = session.config.section("evaluation").every_steps
        self._compiling = CompileWatch()
        self._saved = self._logged = self._tally.status({})
        self._unlogged: dict[str, list[float]] = defaultdict(list)

    def run(self, signals: DeferredSignals) -> str:
        """Train until there is a reason to stop, and give that reason."""
        log = MetricsLog(self._folder, self._tally.steps)
        with contextlib.closing(log) as self._log, self._compiling.watching():
            try:
                if not self._folder.checkpoints():
                    self._save()
                reason = self._train(signals)
                self._write_metrics(self._tally.status({}))
                if self._has_unsaved_work():
                    self._save()
            except NotFinite as error:
                kept = "".join(f" The last good checkpoint is {p}." for p in self._folder.checkpoints()[-1:])
                steps = self._tally.steps
                raise RunError(f"training diverged after {steps:,} steps: {error}.{kept}") from None
            except Exception:
                # The weights are sound, but the games may be in any state.
                if self._has_unsaved_work():
                    with contextlib.suppress(RunError):
                        self._save(with_games=False)
                raise
        return reason

    def _train(self, signals: DeferredSignals) -> str:
        reason = self._session.stop_reason()
        clock = self._compiling.clock()
        while reason is None and signals.received is None:
            advance = self._session.advance()
            before, clock = clock, self._compiling.clock()
            self._session.count(advance, clock - before)
            status = self._tally.status(advance.metrics, self._session.agent)
            for name, value in advance.metrics.items():
                self._unlogged[name].append(value)
            wishes = [callback(status) for callback in self._callbacks]
            wish = "learner" if advance.finished else "callback" if any(wishes) else None
            reason = self._session.stop_reason() or wish
            if _has_passed(self._recording.every_steps, status.steps - advance.steps, status.steps):
                folder, episodes = self._folder.replay_folder, self._recording.episodes
                self._session.record(folder, episodes, lambda: signals.received is not None)
            score, every = None, self._validating_every
            if every and (reason or _has_passed(every, status.steps - advance.steps, status.steps)):
                score, clock = self._validate(), self._compiling.clock()  # which is not training time
            self._session.reclaim_agent()
            save = self._is_time_to_save(status) or self._session.ended_stage is not None or score is not None
            if save or self._is_time_to_log(status):
                self._write_metrics(status)
            if save:
                self._save(score)
        return reason or "interrupted"

    def _validate(self) -> float:
        session = self._session
        metrics = validate(session.agent, session.config, session.device.type, self._tally.steps)
        self._unlogged.update({name: [value] for name, value in metrics.items()})
        return metrics[SCORE]

    def _has_unsaved_work(self) -> bool:
        # Pre-training takes time but no steps.
        return self._tally.steps > self._saved.steps or self._tally.seconds > self._saved.seconds

    def _is_time_to_log(self, status: Status) -> bool:
        share = (status.completion or 0) - (self._logged.completion or 0)
        return share >= _LOG_SHARE or status.seconds - self._logged.seconds >= _LOG_SECONDS

    def _is_time_to_save(self, status: Status) -> bool:
        seconds = self._saving.every_seconds
        if _has_passed(self._saving.every_steps, self._saved.steps, status.steps):
            return True
        return seconds is not None and status.seconds - self._saved.seconds >= seconds

    def _write_metrics(self, status: Status) -> None:
        if status.steps == self._logged.steps:
            return
        speed = (status.steps - self._logged.steps) / max(status.seconds - self._logged.seconds, 1e-9)
        counts = {key: getattr(status, key) for key in ("episodes", "seconds", "mean_return", "mean_length")}
        means = {name: fmean(values) for name, values in self._unlogged.items()}
        self._log.write(status.steps, {**counts, "steps_per_second": speed, **means, **self._tally.totals})
        self._logged = status
        self._unlogged.clear()

    def _save(self, validation_score: float | None = None, with_games: bool = True) -> None:
        session, folder = self._session, self._folder
        score = validation_score if self._validating_every else self._tally.mean_return
        with write_errors(folder.checkpoint_folder):
            folder.checkpoint_folder.mkdir(exist_ok=True)
            best = -math.inf if session.best_return is None else session.best_return
            if self._saving.keep_best and score is not None and score >= best:
                write_checkpoint(folder.best_checkpoint, session.checkpoint(with_state=False))
                session.best_return = score
            if (stage := session.ended_stage) is not None:
                write_checkpoint(folder.stage_checkpoint(stage), session.checkpoint(with_state=False))
            write_checkpoint(folder.checkpoint(self._tally.steps), session.checkpoint(with_games=with_games))
            folder.prune(self._saving.keep_last)
        self._saved = self._tally.status({})
