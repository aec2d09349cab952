"""gameagents serve"""

import re
import shlex

import click

from gameagents.cli import options
from gameagents.envs import LoadedGame

# Room for the 512 games of the shipped configs, under the usual limit of 1,024 open files.
_MAX_GAMES = 768


@click.command(context_settings={"show_default": True})
@options.game
@click.option("--port", type=click.IntRange(0, 65_535), default=7654, help="0 takes any free one.")
@click.option("--host", default="127.0.0.1", help="Any but loopback needs GAMEAGENTS_REMOTE_TOKEN.")
@click.option("--gin", multiple=True, metavar="FILE", help="A config with the game's settings.")
@options.bind
@options.plugin
@click.option(
    "--max-games", type=click.IntRange(1), help=f"At once. By default the game's own limit, or {_MAX_GAMES}."
)
@click.option(
    "--idle-seconds",
    type=click.IntRange(1, 10**6),
    default=3600,
    help="Drop a client that is silent so long.",
)
def serve(
    game: str | None,
    port: int,
    host: str,
    gin: tuple[str, ...],
    bindings: tuple[str, ...],
    plugins: tuple[str, ...],
    max_games: int | None,
    idle_seconds: int,
) -> None:
    """Offer a game over TCP, until Ctrl-C. Train on it with --game remote/HOST:PORT."""
    from gameagents_remote.hosting import Offer
    from gameagents_remote.server import Server, find_place
    from gameagents_remote.wire import read_token

    token = read_token()
    place = find_place(host, port, token)
    loaded = LoadedGame(game, gin, bindings, plugins)
    max_games = max_games or loaded.launch.max_envs or _MAX_GAMES
    with Server(Offer(loaded, max_games), place, token, max_games, idle_seconds) as server:
        options.echo(
            f"Serving {loaded.label} at {server.address}{', to those with the token' if token else ''}."
        )
        # "Every address" is not one to connect to.
        address = re.sub(r"^(0\.0\.0\.0|\[::\])", "HOST", server.address)
        options.echo(f"Train on it with: gameagents run --game {shlex.quote(f'remote/{address}')}")
        server.serve_forever()
