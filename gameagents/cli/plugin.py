"""gameagents plugin new | check"""

import shlex
from pathlib import Path

import click

from gameagents.cli import options
from gameagents.cli.doctor import show_findings
from gameagents.config.job import configure
from gameagents.registry import Registry


@click.group()
def command() -> None:
    """Write and check plugins."""


@command.command()
@click.argument("name")
@click.option(
    "--dir", "folder", type=click.Path(path_type=Path), help="Where to write it. By default ./NAME."
)
def new(name: str, folder: Path | None) -> None:
    """Write a package with a small game called NAME, a model, a config and tests."""
    from gameagents.scaffold import write_plugin

    folder = write_plugin(name, folder, Registry())
    options.echo(f"Wrote {folder}. Next:")
    options.echo(f"  pip install -e {shlex.quote(str(folder.resolve()))}")
    options.echo(f"  gameagents plugin check {name}")
    options.echo(f"  gameagents run --gin configs/{name}.gin")


@command.command()
@click.argument("game")
@options.bind
@options.plugin
@options.as_json
def check(game: str, bindings: tuple[str, ...], plugins: tuple[str, ...], as_json: bool) -> None:
    """Show how GAME is read, and look for the faults that would spoil training silently."""
    from gameagents.testing import examine_game
    from gameagents.training.inferred import describe_new_agent

    with options.stdout_reserved():
        findings = examine_game(game, settings=bindings, plugins=plugins)
        if all(finding.status != "problem" for finding in findings):
            findings = (
                describe_new_agent(configure(Registry(plugins), settings=bindings, game=game)) + findings
            )
    show_findings(findings, as_json)
