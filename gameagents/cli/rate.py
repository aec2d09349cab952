"""gameagents rate"""

import dataclasses

import click

from gameagents.cli import options
from gameagents.components import labelled
from gameagents.files import strict_json


@click.command()
@click.argument("names", nargs=-1, required=True, metavar="AGENT AGENT...")
@options.game
@options.bind
@options.plugin
@click.option(
    "--episodes", type=options.WHOLE_NUMBER, default=50, help="Starts for each pair, played from both sides."
)
@options.seed
@options.search
@options.as_json
def command(
    names: tuple[str, ...],
    game: str | None,
    bindings: tuple[str, ...],
    plugins: tuple[str, ...],
    episodes: int,
    seed: int,
    search: int | None,
    as_json: bool,
) -> None:
    """Let each AGENT play each other, and give their Elo ratings."""
    from gameagents.evaluation.ratings import rate

    with options.stdout_reserved():
        result = rate(
            names, episodes, game=game, settings=bindings, plugins=plugins, seed=seed, search=search or 0
        )
    if as_json:
        click.echo(strict_json(dataclasses.asdict(result)))
        return
    options.echo(f"{labelled(result.game, result.backend)}, {2 * episodes:,} games for each pair\n")
    options.echo(f"{'Elo':>6} {'95% interval':>16} {'Points':>7}  Agent")
    for rating in result.ratings:
        interval = "{:+.0f} to {:+.0f}".format(*rating.ci95)
        options.echo(f"{rating.elo:+6.0f} {interval:>16} {rating.score:7.1%}  {rating.name}")
    options.echo("")
    for pairing in result.pairings:
        options.echo(
            "{first} against {second}: {wins} wins, {draws} draws, {losses} losses".format(**vars(pairing))
        )
