"""gameagents replay info | verify | render | import"""

import json
from pathlib import Path
from statistics import fmean
from typing import Any

import click

import gameagents
from gameagents.cli import options
from gameagents.components import labelled
from gameagents.config.job import configure
from gameagents.errors import InputError
from gameagents.files import strict_json
from gameagents.registry import Registry

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_same_game = click.option(
    "--game", metavar="ID", help="Allow the replay's game, if it imports code or connects."
)
_MAX_RETURNS_SHOWN = 10


@click.group()
def command() -> None:
    """Describe, verify, draw and import replays."""


@command.command()
@click.argument("file", type=_FILE)
@options.plugin
@options.as_json
def info(file: Path, plugins: tuple[str, ...], as_json: bool) -> None:
    """Describe a .replay or .SC2Replay FILE. This needs no game."""
    from gameagents.replays.importing import describe_replay

    with options.stdout_reserved():
        fields = describe_replay(file, Registry(plugins))
    if as_json:
        click.echo(strict_json(fields))
        return
    fields["game"] = labelled(fields["game"], fields.pop("backend", None))
    returns = fields["returns"]
    if returns and None not in returns and len(returns) > _MAX_RETURNS_SHOWN:
        fields["returns"] = f"mean {fmean(returns):,.1f}, from {min(returns):,g} to {max(returns):,g}"
    for name, value in fields.items():
        options.echo(f"{name.replace('_', ' '):{max(map(len, fields))}}  {_in_words(value)}")


def _in_words(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return "-" if value is None else text


@command.command()
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
@_same_game
@options.plugin
@click.pass_context
def verify(
    context: click.Context, paths: tuple[str, ...], game: str | None, plugins: tuple[str, ...]
) -> None:
    """Play the actions of replays again, and name the first step of each that differs."""
    from gameagents.replays import Replay, find_replays, replaying

    registry, files, failures = Registry(plugins), find_replays(paths), 0
    for path in files:
        difference = replaying.verify(Replay(path), registry, game)
        failures += difference is not None
        options.echo(f"{path}: {difference or 'ok'}")
    options.echo(f"{len(files) - failures} of {len(files)} replays play as recorded.")
    context.exit(1 if failures else 0)


@command.command()
@click.argument("file", type=_FILE)
@click.option(
    "--out", required=True, type=click.Path(dir_okay=False, path_type=Path), help="A .gif or .mp4 file."
)
@click.option(
    "--agent", metavar="AGENT", help="Show this agent's opinions, instead of the recorded player's."
)
@options.fps
@options.max_steps
@_same_game
@options.plugin
def render(
    file: Path, out: Path, agent: str | None, game: str | None, plugins: tuple[str, ...], **timing: Any
) -> None:
    """Make a video of a replay, with the policy's heat map, top actions and value beside the game."""
    from gameagents.replays import Replay
    from gameagents.replays.video import check_video_path, render_replay

    check_video_path(out)
    replay = Replay(file)
    critic = None if agent is None else gameagents.load(agent, game=game, plugins=plugins)
    frames = render_replay(replay, out, Registry(plugins), agent=critic, game=game, **timing)
    options.echo(f"Wrote {frames:,} frames to {out}.")


@command.command("import")
@click.argument("file", type=_FILE)
@click.option(
    "--out", required=True, metavar="DIR", type=click.Path(path_type=Path), help="For the .replay files."
)
@click.option("--gin", multiple=True, metavar="FILE", help="A config with the game's settings.")
@options.bind
@options.plugin
def import_(
    file: Path, out: Path, gin: tuple[str, ...], bindings: tuple[str, ...], plugins: tuple[str, ...]
) -> None:
    """Turn a game's own replay, such as an .SC2Replay, into .replay files. This needs the game."""
    from gameagents.replays.importing import describe_replay, import_replay

    registry = Registry(plugins)
    if (foreign := registry.replay_format(file)) is None:
        raise InputError(f"{file} cannot be imported. The formats are: {', '.join(registry.replay_formats)}.")
    config = configure(registry, gin, bindings, game=describe_replay(file, registry)["game"])
    config.refuse_without_consent(file)
    options.echo(f"Wrote {sum(1 for _ in import_replay(file, foreign, config, out))} replays to {out}.")
