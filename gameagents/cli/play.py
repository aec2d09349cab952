"""gameagents play"""

import contextlib
import secrets
import sys
import tempfile
from pathlib import Path

import click

from gameagents.cli import options
from gameagents.components import labelled
from gameagents.config.job import configure
from gameagents.errors import InputError
from gameagents.registry import Registry


@click.command()
@click.argument("source", metavar="AGENT|human")
@options.game
@options.bind
@options.plugin
@click.option("--video", type=click.Path(dir_okay=False, path_type=Path), help="Write a .gif or .mp4 file.")
@click.option(
    "--record", metavar="DIR", type=click.Path(path_type=Path), help="For a human, replays/ by default."
)
@click.option("--seed", type=click.IntRange(0, 2**62), help="Chooses the episode. By default, chance does.")
@options.greedy
@options.opponent
@options.search
@options.fps
@options.max_steps
def command(
    source: str,
    game: str | None,
    bindings: tuple[str, ...],
    plugins: tuple[str, ...],
    video: Path | None,
    record: Path | None,
    seed: int | None,
    greedy: bool,
    opponent: str | None,
    search: int | None,
    fps: float,
    max_steps: int | None,
) -> None:
    """Watch AGENT play an episode, in the terminal or a video. Or play yourself, as `human`."""
    from gameagents.config.bindings import from_mapping
    from gameagents.config.job import named
    from gameagents.evaluation.live import HumanAgent, play_live
    from gameagents.evaluation.matches import against
    from gameagents.replays import Replay
    from gameagents.replays.video import check_video_path, render_replay
    from gameagents.storage.agents import is_baseline, open_agent

    registry = Registry(plugins)
    if video is not None:
        check_video_path(video)
    if source != "human":
        agent = open_agent(source, registry, game, bindings)
    else:
        if opponent is not None and not is_baseline(opponent):  # whose game and settings are played
            own = open_agent(opponent, registry, game, bindings).config
            if isinstance(own.env.team, int):  # The agent keeps the team that it has learnt to play.
                own = own.changed(from_mapping({"env.team": int(own.env.team == 0)}, "--opponent"))
        elif game is None:
            raise InputError("'human' needs a game: give --game ID, or a saved agent as --opponent")
        else:
            own = configure(registry, settings=bindings, game=game)
        agent = HumanAgent(own)
        record = record or Path("replays")
    changes = named(seed=secrets.randbelow(2**30) if seed is None else seed)
    if source == "human" and search:
        changes, search = changes + from_mapping({"opponent.search": search}, "--search"), 0
    config = against(agent.config.changed(changes), opponent)
    watching = video is None and sys.stdout.isatty()
    with contextlib.nullcontext(record) if record else tempfile.TemporaryDirectory() as folder:
        path = play_live(
            agent, config, Path(folder), greedy, fps if watching else None, max_steps, search or 0
        )
        if path is None:
            options.echo("No move was made, so nothing was recorded.")
            return
        replay = Replay(path)
        header = replay.header
        name = labelled(header.game, header.backend)
        outcome = f"return {header.score:,.7g} in {header.steps:,} steps"
        options.echo(f"{name}: {outcome}, with --seed {config.run.seed}.")
        if record:
            options.echo(f"Recorded in {path}.")
        if video is not None:
            frames = render_replay(replay, video, registry, game=agent.game, fps=fps)
            options.echo(f"Wrote {frames:,} frames to {video}.")
        elif source != "human" and not (watching and config.game.keyboard):
            options.echo("Add --video FILE.gif to watch it.")
