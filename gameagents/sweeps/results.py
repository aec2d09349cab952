"""What a sweep found: the best config as a gin file, and the summary that the command prints."""

import re
from collections import defaultdict
from typing import Any

from gameagents.components import labelled
from gameagents.errors import RunError
from gameagents.files import write_atomically
from gameagents.sweeps.folder import Record, SweepFolder
from gameagents.sweeps.gin_text import as_json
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
