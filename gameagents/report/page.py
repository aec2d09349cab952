"""Gathers the runs' curves, scores, settings and episodes, and fills in the page."""

import base64
import hashlib
import io
import itertools
import json
import os
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from gameagents.agents import Agent
from gameagents.components import labelled
from gameagents.config.scoping import method_of
from gameagents.errors import InputError
from gameagents.evaluation.scores import evaluate
from gameagents.evaluation.statistics import bootstrap_interval, interquartile_mean
from gameagents.federated.traffic import COUNTS, describe_traffic
from gameagents.registry import PluginSource, Registry
from gameagents.replays.video import frames
from gameagents.report import charts
from gameagents.storage.agents import open_agent
from gameagents.storage.checkpoints import malformed_as_input_error
from gameagents.storage.files import require_folder, write_atomically
from gameagents.storage.replay_file import Replay, find_replays
from gameagents.storage.run_folder import RunFolder

_MAX_FRAMES = 300
_AXES = {"steps": "Steps", "seconds": "Seconds of training"}
_INCIDENTAL = ("run.seed", "run.threads", "run.device", "cluster.address")


@dataclass
class _Stage:
    name: str
    game: str
    end: dict[str, Any] | None
    """Its last line of metrics. None if the run never got there."""


@dataclass
class _Run:
    name: str
    agent: Agent
    record: dict[str, Any]
    settings: dict[str, str]
    curves: dict[str, charts.Curve]
    stages: list["_Stage"]
    returns: list[float]

    @classmethod
    def read(cls, path: str | os.PathLike[str], registry: Registry, game: str | None) -> "_Run":
        folder = RunFolder(Path(path))
        record = folder.read_record()
        agent = open_agent(folder.path, registry, game if registry.stands_for(game, record["game"]) else None)
        with malformed_as_input_error(folder.metrics_file):
            metrics = folder.read_metrics()
            ends = {line.get("stage"): line for line in metrics}
            stages = [
                _Stage(stage["name"], labelled(stage["game"], stage["backend"]), ends.get(number))
                for number, stage in enumerate(record.get("stages", ()), 1)
            ]
            lines = [line for line in metrics if line.get("mean_return") is not None]
            returns = np.array([line["mean_return"] for line in lines], float)
            curves = {axis: (np.array([line[axis] for line in lines], float), returns) for axis in _AXES}
            settings = {
                f"{name}.{key}": repr(value)
                for name, section in record["config"].items()
                for key, value in section.items()
            }
        return cls(str(path), agent, record, settings, curves, stages, [])


def report(
    runs: Sequence[str | os.PathLike[str]],
    out: str | os.PathLike[str],
    *,
    episodes: int = 100,
    game: str | None = None,
    plugins: Iterable[PluginSource] = (),
) -> None:
    """Write one self-contained page. Runs that differ only in their seeds form a group.

    Each run's latest agent is scored on the same `episodes`.
    """
    path = Path(out).expanduser()
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{path}: the name must end in .html")
    require_folder(path)
    registry = Registry(plugins)
    distinct = {Path(run).resolve(): run for run in ([runs] if isinstance(runs, str | os.PathLike) else runs)}
    read = [_Run.read(run, registry, game) for run in distinct.values()]
    by_game: dict[str, list[_Run]] = defaultdict(list)
    for run in read:
        result = evaluate(run.agent, episodes, progress=True)
        run.returns = result.returns
        by_game[labelled(result.game, result.backend)].append(run)

    files = {
        name: (Path(__file__).parent / name).read_text(encoding="utf-8")
        for name in ("page.html", "page.css", "page.js")
    }
    template = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    ).from_string(files["page.html"])
    page = template.render(
        games=[_game_section(title, members) for title, members in by_game.items()],
        episodes=episodes,
        frame=charts,
        style=files["page.css"],
        script=files["page.js"],
        script_digest=base64.b64encode(hashlib.sha256(files["page.js"].encode()).digest()).decode(),
    )
    write_atomically(path, page.encode(errors="replace"))


def _game_section(title: str, runs: list[_Run]) -> dict[str, Any]:
    grouped: dict[str, list[_Run]] = defaultdict(list)
    for run in runs:
        grouped[
            json.dumps({k: v for k, v in run.settings.items() if k not in _INCIDENTAL}, sort_keys=True)
        ].append(run)
    groups = list(grouped.values())
    references = runs[0].agent.config.game.reference_scores
    figures = []
    for axis, label in _AXES.items():
        bands = {
            index: charts.band_of([run.curves[axis] for run in group]) for index, group in enumerate(groups)
        }
        if drawn := {index: band for index, band in bands.items() if band is not None}:
            changes = {index: _stage_changes(groups[index], axis) for index in drawn}
            figures.append(charts.lay_out(drawn, label, references, changes))
    names = dict.fromkeys(name for run in runs for name in run.settings if name not in _INCIDENTAL)
    table = {name: [group[0].settings.get(name, "-") for group in groups] for name in names}
    best = max(runs, key=lambda run: np.mean(run.returns))
    return {
        "title": title,
        "groups": [_group_summary(group) for group in groups],
        "charts": figures,
        "curricula": [run for run in runs if run.stages],
        "references": references,
        "differences": {name: values for name, values in table.items() if len(set(values)) > 1},
        "common": {name: values[0] for name, values in table.items() if len(set(values)) == 1},
        "episode": _episode(best),
    }


def _stage_changes(runs: list[_Run], axis: str) -> list[float]:
    """Where each stage gave way to the next, on average over the runs in which it did."""
    places = defaultdict(list)
    for run in runs:
        for index, (stage, following) in enumerate(itertools.pairwise(run.stages)):
            if stage.end is not None and following.end is not None:
                places[index].append(stage.end[axis])
    return [float(np.mean(ends)) for ends in places.values()]


def _group_summary(runs: list[_Run]) -> dict[str, Any]:
    scores = np.array([run.returns for run in runs])
    return {
        "names": [run.name for run in runs],
        "method": method_of(runs[0].agent.config),
        "traffic": describe_traffic(
            {name: sum(run.record.get(name, 0) for run in runs) // len(runs) for name in COUNTS}
        ),
        "helpers": runs[0].agent.config.launch.helpers,
        "seeds": [run.agent.config.run.seed for run in runs],
        "steps": np.mean([run.record["steps"] for run in runs]),
        "seconds": np.mean([run.record["seconds"] for run in runs]),
        "scores": [
            (statistic(scores.ravel()), bootstrap_interval(scores, statistic) if scores.size > 1 else None)
            for statistic in (np.mean, interquartile_mean)
        ],
    }


def _episode(run: _Run) -> dict[str, Any]:
    images = []
    with tempfile.TemporaryDirectory() as folder:
        evaluate(run.agent, 1, record=folder)
        replay = Replay(find_replays([folder])[0])
        for picture in frames(replay, run.agent.config.registry, game=run.agent.game, max_frames=_MAX_FRAMES):
            buffer = io.BytesIO()
            picture.save(buffer, "WEBP", quality=80, method=2)
            images.append(base64.b64encode(buffer.getvalue()).decode())
    return {"run": run.name, "score": replay.header.score, "steps": replay.header.steps, "images": images}
