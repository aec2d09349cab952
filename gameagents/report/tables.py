"""The report as data: JSON with everything, and CSV with a row for each point of a learning curve."""

import csv
import dataclasses
import io
from collections.abc import Iterator, Sequence
from typing import Any

from gameagents.files import strict_json
from gameagents.report.runs import Comparison, ReportedRun, summarize_group

# A spreadsheet takes a cell that starts with one of these for a formula, even in quotes.
_FORMULA_STARTS = ("=", "+", "-", "@")
_CURVE_COLUMNS = ("steps", "seconds", "episodes", "mean_return", "mean_length")


def as_json(comparisons: Sequence[Comparison]) -> str:
    groups = [
        _played_on(group[0]) | summarize_group(group) | {"reference_scores": comparison.references}
        for comparison in comparisons
        for group in comparison.groups
    ]
    runs = [
        {"name": run.name, **run.record, **_played_on(run), "method": run.method}
        | {"evaluation": dataclasses.asdict(run.score), "curve": run.metrics}
        for comparison in comparisons
        for run in comparison.runs
    ]
    return strict_json({"groups": groups, "runs": runs}, indent=1) + "\n"


def as_csv(comparisons: Sequence[Comparison]) -> str:
    rows: list[dict[str, Any]] = []
    settings: set[str] = set()
    groups = [(comparison, group) for comparison in comparisons for group in comparison.groups]
    for number, (comparison, group) in enumerate(groups, 1):
        differing = comparison.settings(differing=True)
        for run in group:
            own = f"{run.agent.config.game.gin_name}."
            conditions = {k: v for k, v in run.settings.items() if k.startswith(own) or k in differing}
            settings.update(conditions)
            rows += [row | conditions for row in _rows(run, number)]
    columns = sorted(dict.fromkeys(name for row in rows for name in row), key=lambda name: name in settings)
    text = io.StringIO()
    table = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    table.writerow(map(_cell, columns))
    table.writerows([_cell(row.get(name)) for name in columns] for row in rows)
    return text.getvalue()


def _played_on(run: ReportedRun) -> dict[str, Any]:
    return {"game": run.game, "backend": run.backend, "label": run.label}


def _rows(run: ReportedRun, group: int) -> Iterator[dict[str, Any]]:
    low, high = run.score.ci95 or (None, None)
    about = {"run": run.name, "group": group, **_played_on(run), "method": run.method}
    about |= {"helpers": " ".join(run.score.helpers), "seed": run.agent.config.run.seed}
    score = {"final_mean_return": run.score.mean_return, "final_ci95_low": low, "final_ci95_high": high}
    score |= {"final_episodes": run.score.episodes}
    score |= {} if run.score.win_rate is None else {"final_win_rate": run.score.win_rate}
    stage_games = {number: stage.game for number, stage in enumerate(run.stages, 1)}
    for line in run.metrics or [{}]:
        row = about | {name: line.get(name) for name in _CURVE_COLUMNS} | score
        if stage_games:
            row |= {"stage": line.get("stage"), "stage_game": stage_games.get(line.get("stage", 0))}
        yield row | {name: value for name, value in line.items() if name not in row}


def _cell(value: Any) -> Any:
    if isinstance(value, list | dict):
        return strict_json(value)
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(_FORMULA_STARTS) else value
