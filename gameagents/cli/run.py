"""gameagents run"""

from typing import Any

import click

import gameagents
from gameagents.cli import options
from gameagents.components import labelled
from gameagents.errors import InputError, command_line
from gameagents.training.federated.traffic import describe_traffic


@click.command()
@click.option("--gin", multiple=True, metavar="FILE", help="A config file. Later ones override earlier ones.")
@options.bind
@options.games
@options.plugin
@click.option("--out", metavar="DIR", help="The run folder. By default a new one under runs/.")
@click.option("--resume", metavar="DIR", help="Go on with this run.")
@click.option("--steps", type=options.WHOLE_NUMBER, help="Stop at this many steps from the start of the run.")
@click.option("--minutes", type=float, help="Stop after this many minutes of training from now.")
@click.option("--seed", type=options.WHOLE_NUMBER)
@click.option("--device", type=options.DEVICES)
@options.cluster
def command(resume: str | None, games: tuple[str, ...], bindings: tuple[str, ...], **flags: Any) -> None:
    """Train an agent, or resume a run. For example: gameagents run --gin configs/sc2.gin"""
    if resume is None:
        run = gameagents.train(games[-1] if games else None, settings=bindings, **flags)
    else:
        fixed = {"--bind": bindings} | {f"--{name}": flags.pop(name) for name in ("gin", "out", "seed")}
        if given := [flag for flag, value in fixed.items() if value not in (None, ())]:
            raise InputError(
                f"a resumed run keeps its config, so {given[0]} cannot go with --resume. To train on "
                f"with other settings, start a new run with start.agent = {resume!r}."
            )
        run = gameagents.resume(resume, game=games, **flags)

    mean = run.mean_return
    score = "no training return to show" if mean is None else f"recent training return {mean:,.2f}"
    options.echo(f"{labelled(run.game, run.backend)}: {run.steps:,} steps in {run.seconds:,.0f} s, {score}.")
    if sent := describe_traffic(run.totals):
        options.echo(f"The server and its clients {sent}.")
    named = [run.game] if run.agent.config.needs_consent else []
    evaluation = command_line("eval", run.path, game=named, plugin=flags["plugins"])
    options.echo(f"Saved in {run.path}. Score it with: {evaluation}")
