"""gameagents eval"""

import dataclasses

import click

import gameagents
from gameagents.cli import options
from gameagents.components import labelled
from gameagents.storage.files import strict_json


@click.command()
@click.argument("source", metavar="AGENT")
@options.game
@options.bind
@options.plugin
@click.option("--episodes", type=options.WHOLE_NUMBER, default=100, show_default=True)
@options.seed
@options.greedy
@click.option("--device", type=options.DEVICES, default="cpu", show_default=True)
@options.as_json
def command(
    source: str,
    game: str | None,
    bindings: tuple[str, ...],
    plugins: tuple[str, ...],
    episodes: int,
    seed: int,
    greedy: bool,
    device: str,
    as_json: bool,
) -> None:
    """Score AGENT: a run folder, a checkpoint, or `random` or `scripted` with --game."""
    with options.stdout_reserved():
        agent = gameagents.load(source, game=game, settings=bindings, plugins=plugins)
        result = gameagents.evaluate(agent, episodes, seed=seed, greedy=greedy, device=device, progress=True)
    if as_json:
        click.echo(strict_json(dataclasses.asdict(result)))
        return
    interval = "" if result.ci95 is None else " (95% interval {:,.2f} to {:,.2f})".format(*result.ci95)
    click.echo(f"{source} on {labelled(result.game, result.backend)}, {result.episodes:,} episodes")
    click.echo(f"Mean return {result.mean_return:,.2f}{interval}")
    click.echo(
        f"Range {min(result.returns):,.6g} to {max(result.returns):,.6g}, mean length {result.mean_length:,.1f} steps"
    )
