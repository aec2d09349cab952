"""Writes a report in the format that its name asks for."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from gameagents.errors import InputError
from gameagents.evaluation.scores import evaluate
from gameagents.files import require_folder, user_path, write_atomically
from gameagents.registry import PluginSource, Registry
from gameagents.report.figure import as_svg
from gameagents.report.page import as_html
from gameagents.report.runs import ReportedRun, compare
from gameagents.report.tables import as_csv, as_json

_FORMATS = {".html": as_html, ".htm": as_html, ".csv": as_csv, ".json": as_json, ".svg": as_svg}


def report(
    runs: Sequence[str | os.PathLike[str]],
    out: str | os.PathLike[str],
    *,
    episodes: int = 100,
    game: str | None = None,
    plugins: Iterable[PluginSource] = (),
) -> None:
    """Each run's latest agent is scored on the same `episodes`, except for a figure, which shows no score."""
    path = user_path(out)
    if (render := _FORMATS.get(path.suffix.lower())) is None:
        raise InputError(f"{path}: the name must end in .html, .csv, .json or .svg")
    require_folder(path)
    registry = Registry(plugins)
    distinct = {Path(run).resolve(): run for run in ([runs] if isinstance(runs, str | os.PathLike) else runs)}
    read = [ReportedRun.read(run, registry, game) for run in distinct.values()]
    for run in () if render is as_svg else read:
        run.evaluation = evaluate(run.agent, episodes, progress=True)
        run.game, run.backend = run.evaluation.game, run.evaluation.backend
    write_atomically(path, render(compare(read)).encode(errors="replace"))
