"""Options and output that commands share, a plugin's among them."""

import contextlib
import os
import sys
from collections.abc import Iterator
from typing import Any

import click
from rich.console import Console

from gameagents.errors import printable

__all__ = ["WHOLE_NUMBER", "as_json", "bind", "echo", "game", "greedy", "plugin", "seed", "stdout_reserved"]


class _WholeNumber(click.ParamType):
    """Takes 1e6 and 1_000_000, as gin files do."""

    name = "integer"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        with contextlib.suppress(ValueError):
            return int(value)
        with contextlib.suppress(ValueError):
            if float(value).is_integer():
                return int(float(value))
        self.fail(f"{value!r} is not a whole number, such as 1000000 or 1e6.", param, ctx)


WHOLE_NUMBER = _WholeNumber()

bind = click.option(
    "--bind", "bindings", multiple=True, metavar="'name.param=value'", help="Set one gin parameter."
)
game = click.option("--game", metavar="ID", help="The game; see `gameagents list`.")
games = click.option("--game", "games", multiple=True, metavar="ID", help="The game; see `gameagents list`.")
plugin = click.option(
    "--plugin", "plugins", multiple=True, metavar="FILE.py", help="Load a local plugin file."
)
cluster = click.option(
    "--cluster", metavar="ADDRESS", help="Work on Ray: HOST:PORT, 'auto', or 'local' to start a cluster here."
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON document and nothing else.")
seed = click.option("--seed", type=WHOLE_NUMBER, default=0, show_default=True, help="Chooses the episodes.")
greedy = click.option("--greedy", is_flag=True, help="Take the likeliest action, instead of sampling.")
opponent = click.option(
    "--opponent", metavar="AGENT", help="Who plays the other seats of a game for several."
)
search = click.option(
    "--search", type=WHOLE_NUMBER, metavar="N", help="Simulations a move; 0 for the policy alone."
)
fps = click.option(
    "--fps", type=click.FloatRange(0.1, 50), default=10, show_default=True, help="Steps a second."
)
max_steps = click.option("--max-steps", type=click.IntRange(1), help="Show only the start of the episode.")
DEVICES = click.Choice(["auto", "cpu", "cuda"])


def console() -> Console:
    """Names and messages come from users and their files, so nothing in them is read as markup."""
    return Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 200)


@contextlib.contextmanager
def stdout_reserved() -> Iterator[None]:
    """Send to standard error whatever games and their libraries print meanwhile."""
    sys.stdout.flush()
    original = os.dup(1)
    os.dup2(2, 1)
    try:
        with contextlib.redirect_stdout(sys.stderr):  # sys.stdout may write elsewhere than descriptor 1
            yield
    finally:
        sys.stdout.flush()
        os.dup2(original, 1)
        os.close(original)


def echo(line: str, err: bool = False) -> None:
    """Print a line, with any control characters in it shown as text."""
    click.echo(printable(line), err=err)
