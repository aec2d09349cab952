"""gameagents run"""

import shlex

import click

import gameagents
from gameagents.cli import options
from gameagents.components import labelled
from gameagents.errors import InputError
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
def command(
    gin: tuple[str, ...],
    bindings: tuple[str, ...],
    games: tuple[str, ...],
    plugins: tuple[str, ...],
    out: str | None,
    resume: str | None,
    steps: int | None,
    minutes: float | None,
    seed: int | None,
    device: str | None,
    cluster: str | None,
) -> None:
    """Train an agent, or resume a run. For example: gameagents run --gin configs/sc2.gin"""
    if resume is None:
        run = gameagents.train(
            games[-1] if games else None,
            gin=gin,
            settings=bindings,
            plugins=plugins,
            out=out,
            steps=steps,
            minutes=minutes,
            seed=seed,
            device=device,
            cluster=cluster,
        )
    else:
        fixed = {"--gin": gin, "--bind": bindings, "--out": out, "--seed": seed}
        if given := [flag for flag, value in fixed.items() if value not in (None, ())]:
            raise InputError(
                f"a resumed run keeps its config, so {given[0]} cannot go with --resume. To train on "
                f"with other settings, start a new run with start.agent = {resume!r}."
            )
        run = gameagents.resume(
            resume, steps=steps, minutes=minutes, device=device, cluster=cluster, game=games, plugins=plugins
        )

    score = (
        "no training return to show"
        if run.mean_return is None
        else f"recent training return {run.mean_return:,.2f}"
    )
    options.echo(f"{labelled(run.game, run.backend)}: {run.steps:,} steps in {run.seconds:,.0f} s, {score}.")
    if sent := describe_traffic(run.totals):
        options.echo(f"The server and its clients {sent}.")
    evaluation = [
        "gameagents",
        "eval",
        str(run.path),
        *(("--game", run.game) if run.agent.config.needs_consent else ()),
        *(word for file in plugins for word in ("--plugin", file)),
    ]
    options.echo(f"Saved in {run.path}. Score it with: {shlex.join(evaluation)}")
