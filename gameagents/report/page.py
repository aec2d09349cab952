"""The report as one self-contained HTML page."""

import base64
import hashlib
import io
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2

from gameagents.evaluation.scores import evaluate
from gameagents.replays.video import frames
from gameagents.report.figure import color_of, inline_chart
from gameagents.report.runs import Comparison, ReportedRun, summarize_group
from gameagents.storage.replay_file import Replay, find_replays
from gameagents.training.federated.traffic import COUNTS, describe_traffic

_MAX_FRAMES = 300


def as_html(comparisons: Sequence[Comparison]) -> str:
    html, css, js = (Path(__file__).with_suffix(end).read_text("utf-8") for end in (".html", ".css", ".js"))
    pages = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    games = [_game_section(comparison) for comparison in comparisons]
    digest = base64.b64encode(hashlib.sha256(js.encode()).digest()).decode()
    return pages.from_string(html).render(games=games, color_of=color_of, style=css, script=js, digest=digest)


def _game_section(comparison: Comparison) -> dict[str, Any]:
    best = max(comparison.runs, key=lambda run: run.score.mean_return)
    return {
        "title": comparison.title,
        "episodes": best.score.episodes,
        "groups": [summarize_group(group) | {"traffic": _traffic(group)} for group in comparison.groups],
        "charts": [inline_chart(chart) for chart in comparison.learning_curves()],
        "curricula": [run for run in comparison.runs if run.stages],
        "references": comparison.references,
        "differences": comparison.settings(differing=True),
        "common": {name: values[0] for name, values in comparison.settings(differing=False).items()},
        "episode": _episode(best),
    }


def _traffic(runs: list[ReportedRun]) -> str | None:
    totals = {name: sum(run.record.get(name, 0) for run in runs) for name in COUNTS}
    return describe_traffic({name: total // len(runs) for name, total in totals.items()})


def _episode(run: ReportedRun) -> dict[str, Any]:
    images = []
    with tempfile.TemporaryDirectory() as folder:
        evaluate(run.agent, 1, record=folder)
        replay = Replay(find_replays([folder])[0])
        for picture in frames(replay, run.agent.config.registry, game=run.agent.game, max_frames=_MAX_FRAMES):
            buffer = io.BytesIO()
            picture.save(buffer, "WEBP", quality=80, method=2)
            images.append(base64.b64encode(buffer.getvalue()).decode())
    return {"run": run.name, "score": replay.header.score, "steps": replay.header.steps, "images": images}
