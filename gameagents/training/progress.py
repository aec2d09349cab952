"""Shows a run's progress on standard error: a bar on a terminal, and a line now and then in a log."""

import datetime
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from gameagents.compiling import CompileWatch
from gameagents.errors import notes, printable
from gameagents.training.status import Status

_REDRAW_SECONDS = 0.2
_LINE_SECONDS = 10.0


@contextmanager
def printing_notes(is_wanted: bool) -> Iterator[None]:
    notice = "Compiling for this machine. That is done once, and does not count as training time."
    handler = logging.StreamHandler() if is_wanted else logging.NullHandler()
    notes.addHandler(handler)
    try:
        with CompileWatch(lambda: notes.info(notice)).watching():
            yield
    finally:
        notes.removeHandler(handler)


class ProgressDisplay:
    def __init__(self, title: str, first: Status, describe_stage: Callable[[int], str] | None = None) -> None:
        self._describe_stage, self._stage = describe_stage, 0
        self._console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
        self._console.print(printable(title))
        self._first = self._shown = self._latest = first
        columns = BarColumn(bar_width=None), TextColumn("{task.description}", markup=False)
        self._bar = Progress(*columns, console=self._console, auto_refresh=False, redirect_stdout=False)
        self._task = self._bar.add_task("starting", total=None if first.completion is None else 1)

    def __enter__(self) -> Self:
        if self._console.is_interactive:
            self._bar.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._latest is not self._shown:
            self._show(self._latest)
        if self._console.is_interactive:
            self._bar.stop()

    def __call__(self, status: Status) -> None:
        self._latest = status
        if self._describe_stage is not None and status.metrics["stage"] != self._stage:
            self._stage = int(status.metrics["stage"])
            self._console.print(f"Now in {self._describe_stage(self._stage)}")
        interval = _REDRAW_SECONDS if self._console.is_interactive else _LINE_SECONDS
        if self._shown is self._first or status.seconds - self._shown.seconds >= interval:
            self._show(status)

    def _show(self, status: Status) -> None:
        self._shown = status
        seconds = max(status.seconds - self._first.seconds, 1e-9)
        speed = (status.steps - self._first.steps) / seconds
        score = "-" if status.mean_return is None else format(status.mean_return, ",.2f")
        parts = [f"{status.steps:,} steps", f"return {score}", f"{speed:,.0f} steps/s"]
        if "stage" in status.metrics:
            parts.insert(1, f"stage {status.metrics['stage']:.0f}")
        done = (status.completion or 0) - (self._first.completion or 0)
        if status.completion is not None and done > 0:
            left = min(seconds * (1 - status.completion) / done, 1e9)
            parts = [f"{status.completion:4.0%}", *parts, f"{datetime.timedelta(seconds=round(left))} left"]
        if self._console.is_interactive:
            text = "  ".join(parts)
            self._bar.update(self._task, completed=status.completion, description=text, refresh=True)
        else:
            self._console.print("  ".join(parts))
