"""gameagents sweep"""

import importlib.util
from functools import partial
from typing import Any

import click

from gameagents.cli import options
from gameagents.components import labelled
from gameagents.errors import InputError, command_line
from gameagents.files import strict_json

_TRIALS_SHOWN = 10


@click.command()
@click.option("--gin", multiple=True, metavar="FILE", help="A config file. One of them sets sweep.space.")
@options.bind
@options.games
@options.plugin
@click.option("--out", metavar="DIR", help="The sweep's folder. By default a new one under runs/.")
@click.option("--resume", metavar="DIR", help="Go on with this sweep.")
@click.option("--steps", type=options.WHOLE_NUMBER, help="The budget of each run.")
@click.option("--minutes", type=float, help="The budget of each run.")
@click.option("--seed", type=options.WHOLE_NUMBER, help="The first seed of each trial, and the search's.")
@click.option("--device", type=options.DEVICES)
@options.cluster
@options.as_json
def command(resume: str | None, as_json: bool, gin: tuple[str, ...], out: str | None, **flags: Any) -> None:
    """Search for the best settings. For example: gameagents sweep --gin configs/sweeps/cartpole.gin"""
    if importlib.util.find_spec("optuna") is None:
        raise InputError("sweeps need the extra. In a clone of gameagents, run: pip install '.[sweep]'")
    from gameagents.sweeps.lifecycle import Request, resume_sweep, start_sweep

    of_runs = {name: flags.pop(name) for name in ("steps", "minutes", "seed")}
    fixed = {"--gin": gin, "--out": out} | {f"--{name}": value for name, value in of_runs.items()}
    if resume is not None and (given := [flag for flag, value in fixed.items() if value not in (None, ())]):
        raise InputError(
            f"a resumed sweep keeps its config, so {given[0]} cannot go with --resume. "
            "For more trials, give --bind sweep.trials=N."
        )
    request = Request(**flags, say=partial(options.echo, err=True))
    with options.stdout_reserved():
        result = (
            start_sweep(request, gin, out, **of_runs) if resume is None else resume_sweep(request, resume)
        )
    if as_json:
        click.echo(strict_json(result))
    else:
        _show_trials(result)
        _show_advice(result, plugin=request.plugins, game=request.games[-1:])


def _show_trials(result: dict[str, Any]) -> None:
    from gameagents.sweeps.results import listed

    trials, best = result["trials"], result["best"]
    states = [trial["state"] for trial in trials]
    counts = ", ".join(f"{states.count(state)} {state}" for state in dict.fromkeys(states))
    options.echo(f"{labelled(result['game'], result['backend'])}, {len(trials)} trials: {counts}")
    options.echo(f"\n{'Trial':>5} {'Mean return':>12} {'Worst seed':>12} {'Best seed':>12}  Settings")
    complete = [trial for trial in trials if trial["state"] == "complete"]
    complete.sort(key=lambda trial: (trial != best, -trial["mean_return"]))
    for place, trial in enumerate(complete):
        if place < _TRIALS_SHOWN or not trial["settings"]:
            scores = trial["mean_return"], min(trial["seed_returns"]), max(trial["seed_returns"])
            figures = " ".join(f"{score:12,.2f}" for score in scores)
            options.echo(f"{trial['number']:5} {figures}  {listed(trial['settings'])}")


def _show_advice(result: dict[str, Any], **flags: Any) -> None:
    best, first = result["best"], result["trials"][0]
    run = command_line("run", "--gin", result["best_gin"], "--seed", result["seeds"][-1] + 1, **flags)
    runs = dict.fromkeys([*best["runs"], *(() if first["settings"] else first["runs"])])
    options.echo(f"\nWrote trial {best['number']} to {result['best_gin']}.\n{result['note']}")
    options.echo(f"For a fair one, train with a new seed: {run}")
    options.echo(f"See its runs with: {command_line('report', *runs, '--out', 'sweep.html', **flags)}")
