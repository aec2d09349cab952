"""What a sweep found: the best config as a gin file, and the summary and lines that are printed."""

import re
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from gameagents.components import labelled
from gameagents.config.bindings import Macro, Reference
from gameagents.errors import RunError
from gameagents.files import write_atomically
from gameagents.sweeps.folder import Record, SweepFolder
from gameagents.sweeps.plan import Plan
from gameagents.sweeps.trials import Trial, ranked

BIAS = "The best score is optimistically biased: it was chosen as the highest of several noisy ones."
_REASONS_SHOWN = 5


def write_best(plan: Plan, folder: SweepFolder, record: Record) -> None:
    best = ranked(record.trials)[0]
    values = [f"  {name} = {value!r}" for name, value in plan.values(best.point).items()]
    comments = [
        f"The best of a sweep: trial {best.number}, with a mean return of {best.means[-1]:,.2f} "
        f"on {labelled(record.game, record.backend)}.",
        BIAS,
        "It changed:" if values else "No trial beat the config as it stood.",
        *values,
    ]
    heading = "".join(f"# {line}\n" for line in "\n".join(comments).splitlines())
    write_atomically(folder.best_file, f"{heading}\n{plan.config(best.point).to_gin()}")


def require_a_score(record: Record) -> None:
    if ranked(record.trials):
        return
    by_reason = defaultdict(list)
    for trial in record.trials:
        by_reason[re.sub(r"trial-\d+", "trial-N", trial.error or trial.state)].append(trial)
    reasons = [
        f"  trial {alike[0].number}{f' and {len(alike) - 1} more' if alike[1:] else ''}: {alike[0].error}"
        for alike in sorted(by_reason.values(), key=len, reverse=True)[:_REASONS_SHOWN]
    ]
    raise RunError("\n".join([f"all {len(record.trials)} trials failed:", *reasons]))


def summary(plan: Plan, folder: SweepFolder, record: Record) -> dict[str, Any]:
    def entry(trial: Trial) -> dict[str, Any]:
        runs = [folder.run(trial.number, seed) for seed in plan.seeds]
        complete = trial.state == "complete"
        return {
            "number": trial.number,
            "state": trial.state,
            "settings": as_json(plan.values(trial.point)),
            "mean_return": trial.means[-1] if complete else None,
            "seed_returns": [scores[-1] for scores in trial.scores] if complete else None,
            "curve": trial.means,
            "error": trial.error,
            "runs": [str(run.path) for run in runs if run.record_file.exists()],
        }

    return {
        "path": str(folder.path),
        "game": record.game,
        "backend": record.backend,
        "seeds": list(plan.seeds),
        "episodes": plan.settings.episodes,
        "best_gin": str(folder.best_file),
        "best": entry(ranked(record.trials)[0]),
        "note": BIAS,
        "trials": [entry(trial) for trial in record.trials],
    }


def listed(values: Mapping[str, Any]) -> str:
    """`values` are as in the JSON output."""
    shown = {name: f"{value:.4g}" if isinstance(value, float) else value for name, value in values.items()}
    return ", ".join(f"{name} = {value}" for name, value in shown.items()) or "the baseline"


def outcome_of(plan: Plan, trial: Trial) -> str:
    if trial.error is not None:
        return f"{trial.state}: {trial.error}"
    score = f"{trial.means[-1]:,.2f} after {plan.settings.marks[len(trial.means) - 1]:.0%} of the budget"
    return score if trial.state == "running" else f"{score}, {trial.state}"


def as_json(value: Any) -> Any:
    """Macros and references become their gin text."""
    if isinstance(value, list | tuple):
        return [as_json(item) for item in value]
    if isinstance(value, dict):
        return {key: as_json(item) for key, item in value.items()}
    return repr(value) if isinstance(value, Macro | Reference) else value
