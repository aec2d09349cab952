"""Reads runs and groups them, for every kind of report."""

import itertools
import json
import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gameagents.agents import Agent
from gameagents.components import labelled
from gameagents.config.scoping import method_of
from gameagents.evaluation.scores import Evaluation
from gameagents.evaluation.statistics import bootstrap_interval, interquartile_mean
from gameagents.registry import Registry
from gameagents.report import charts
from gameagents.storage.agents import open_agent
from gameagents.storage.checkpoints import malformed_as_input_error
from gameagents.storage.run_folder import RunFolder

ABSENT = "-"
_AXES = {"steps": "Steps", "seconds": "Seconds of training"}
_INCIDENTAL = ("run.seed", "run.threads", "run.device", "cluster.address")


@dataclass
class Stage:
    name: str
    game: str
    end: dict[str, Any] | None
    """Its last line of metrics. None if the run never got there."""


@dataclass
class ReportedRun:
    name: str
    agent: Agent
    record: dict[str, Any]
    game: str
    backend: str | None
    settings: dict[str, Any]
    """By gin name, without the seed and the others that do not set runs apart."""
    metrics: list[dict[str, Any]]
    curves: dict[str, charts.Curve]
    stages: list[Stage]
    evaluation: Evaluation | None = None

    @classmethod
    def read(cls, path: str | os.PathLike[str], registry: Registry, game: str | None) -> "ReportedRun":
        folder = RunFolder(Path(path))
        record = folder.read_record()
        agent = open_agent(folder.path, registry, game if registry.stands_for(game, record["game"]) else None)
        with malformed_as_input_error(folder.metrics_file):
            metrics = folder.read_metrics()
            ends = {line.get("stage"): line for line in metrics}
            stages = [
                Stage(stage["name"], labelled(stage["game"], stage["backend"]), ends.get(number))
                for number, stage in enumerate(record.get("stages", ()), 1)
            ]
            lines = [line for line in metrics if line.get("mean_return") is not None]
            returns = np.array([line["mean_return"] for line in lines], float)
            curves = {axis: (np.array([line[axis] for line in lines], float), returns) for axis in _AXES}
            settings = {
                f"{name}.{key}": value
                for name, section in record["config"].items()
                for key, value in section.items()
                if f"{name}.{key}" not in _INCIDENTAL
            }
        backend = record.get("backend")
        return cls(str(path), agent, record, agent.game, backend, settings, metrics, curves, stages)

    @property
    def label(self) -> str:
        return labelled(self.game, self.backend)

    @property
    def method(self) -> str:
        return method_of(self.agent.config)

    @property
    def helpers(self) -> list[str]:
        return list(self.record.get("helpers", ()))

    @property
    def score(self) -> Evaluation:
        assert self.evaluation is not None
        return self.evaluation


@dataclass
class Comparison:
    """The runs on one game and back end. Those that differ only in their seeds form a group."""

    title: str
    groups: list[list[ReportedRun]]

    @property
    def runs(self) -> list[ReportedRun]:
        return [run for group in self.groups for run in group]

    @property
    def references(self) -> dict[str, float]:
        return dict(self.runs[0].agent.config.game.reference_scores)

    def settings(self, *, differing: bool) -> dict[str, list[str]]:
        """Each group's value, as text, of the settings in which groups differ, or else of the others."""
        firsts = [group[0].settings for group in self.groups]
        names = dict.fromkeys(name for settings in firsts for name in settings)
        table = {name: [repr(own[name]) if name in own else ABSENT for own in firsts] for name in names}
        return {name: values for name, values in table.items() if (len(set(values)) > 1) == differing}

    def learning_curves(self) -> list[charts.Chart]:
        """The learning curves by steps and by seconds. Empty if no episode ended in training."""
        figures = []
        for axis, label in _AXES.items():
            bands = [charts.band_of([run.curves[axis] for run in group]) for group in self.groups]
            if drawn := {index: band for index, band in enumerate(bands) if band is not None}:
                changes = {index: _stage_changes(self.groups[index], axis) for index in drawn}
                figures.append(charts.lay_out(drawn, label, self.references, changes))
        return figures


def compare(runs: Sequence[ReportedRun]) -> list[Comparison]:
    grouped: dict[str, dict[str, list[ReportedRun]]] = defaultdict(lambda: defaultdict(list))
    for run in runs:
        grouped[run.label][json.dumps(run.settings, sort_keys=True)].append(run)
    return [Comparison(title, list(groups.values())) for title, groups in grouped.items()]


def summarize_group(runs: list[ReportedRun]) -> dict[str, Any]:
    scores = np.array([run.score.returns for run in runs])
    summary = {
        "runs": [run.name for run in runs],
        "method": runs[0].method,
        "helpers": runs[0].score.helpers,
        "seeds": [run.agent.config.run.seed for run in runs],
        "steps": float(np.mean([run.record["steps"] for run in runs])),
        "seconds": float(np.mean([run.record["seconds"] for run in runs])),
    }
    rates = [run.score.win_rate for run in runs if run.score.win_rate is not None]
    summary["win_rate"] = float(np.mean(rates)) if rates else None
    statistics: Any = {("mean_return", "ci95"): np.mean, ("iqm", "iqm_ci95"): interquartile_mean}
    for (name, interval), statistic in statistics.items():
        summary[name] = float(statistic(scores.ravel()))
        summary[interval] = bootstrap_interval(scores, statistic) if scores.size > 1 else None
    return summary


def _stage_changes(runs: list[ReportedRun], axis: str) -> list[float]:
    """Where each stage gave way to the next, on average over the runs in which it did."""
    places = defaultdict(list)
    for run in runs:
        for index, (stage, following) in enumerate(itertools.pairwise(run.stages)):
            if stage.end is not None and following.end is not None:
                places[index].append(stage.end[axis])
    return [float(np.mean(ends)) for ends in places.values()]
