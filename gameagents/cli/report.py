"""gameagents report"""

import click

from gameagents.cli import options


@click.command()
@click.argument("runs", nargs=-1, required=True, metavar="RUN...")
@click.option("--out", required=True, metavar="FILE.html")
@click.option("--episodes", type=options.WHOLE_NUMBER, default=100, show_default=True, help="For each run.")
@click.option("--game", metavar="ID", help="Allow the runs' game, if it imports code or connects.")
@options.plugin
def command(
    runs: tuple[str, ...], out: str, episodes: int, game: str | None, plugins: tuple[str, ...]
) -> None:
    """Write one page with the runs' learning curves, scores, differences and an episode."""
    from gameagents.report.page import report

    report(runs, out, episodes=episodes, game=game, plugins=plugins)
    click.echo(f"Wrote {out}.")
