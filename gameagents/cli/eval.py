"""gameagents eval"""

import dataclasses
from typing import TYPE_CHECKING, Any

import click

import gameagents
from gameagents.cli import options
from gameagents.components import labelled
from gameagents.files import strict_json

if TYPE_CHECKING:
    from gameagents import Evaluation, ReplayEvaluation

_MOMENTS_SHOWN = 5


@click.command(options_metavar="[OPTIONS]")
@click.argument("source", metavar="AGENT")
@click.argument("more_replays", nargs=-1, metavar="[--replays PATH...]")
@options.game
@options.bind
@options.plugin
@click.option("--episodes", type=options.WHOLE_NUMBER, help="100 by default.")
@options.seed
@options.greedy
@options.opponent
@options.search
@click.option("--record", metavar="DIR", help="Write each episode there as a .replay file.")
@click.option("--replays", multiple=True, metavar="PATH", help="Judge the agent on these files and folders.")
@click.option("--no-pairs", is_flag=True, help="With --replays, do not play from the recorded starts.")
@click.option("--device", type=options.DEVICES, help="cpu by default.")
@options.as_json
def command(
    source: str, more_replays: tuple[str, ...], replays: tuple[str, ...], as_json: bool, **flags: Any
) -> None:
    """Score AGENT: a run folder, a checkpoint, zoo/NAME, or `random`, `scripted` or `mcts:N` with --game."""
    if more_replays and not replays:
        raise click.UsageError(
            f"Got unexpected extra argument ({more_replays[0]}). Replays follow --replays."
        )
    game, bindings, plugins, no_pairs = map(flags.pop, ("game", "bindings", "plugins", "no_pairs"))
    given = {name: value for name, value in flags.items() if value is not None}
    if replays and (unused := [name for name in given if name not in ("seed", "greedy")]):
        raise click.UsageError(f"--{unused[0]} cannot go with --replays.")
    result: Evaluation | ReplayEvaluation
    with options.stdout_reserved():
        agent = gameagents.load(source, game=game, settings=bindings, plugins=plugins)
        if replays:
            result = gameagents.evaluate_replays(agent, replays + more_replays, paired=not no_pairs, **given)
        else:
            result = gameagents.evaluate(agent, progress=True, **given)
    if as_json:
        click.echo(strict_json(dataclasses.asdict(result)))
    elif isinstance(result, gameagents.Evaluation):
        _show_scores(source, result)
    else:
        _show_judgement(source, labelled(agent.game, next(iter(result.backends), None)), result)


def _interval(ci95: tuple[float, float] | None) -> str:
    return "" if ci95 is None else " (95% interval {:,.2f} to {:,.2f})".format(*ci95)


def _figure(value: float | None, form: str) -> str:
    return "-" if value is None else format(value, form)


def _show_scores(source: str, result: "Evaluation") -> None:
    options.echo(f"{source} on {labelled(result.game, result.backend)}, {result.episodes:,} episodes")
    options.echo(f"Mean return {result.mean_return:,.2f}{_interval(result.ci95)}")
    span = f"{min(result.returns):,.7g} to {max(result.returns):,.7g}"
    options.echo(f"Range {span}, mean length {result.mean_length:,.1f} steps")
    if result.method is not None:
        options.echo(f"Trained by {result.method}")
    for name, shares in result.roles.items():
        listed = ", ".join(f"{name} {number} {share:.0%}" for number, share in shares.items())
        options.echo(f"Share of steps: {listed}")
    for name, mean in result.signals.items():
        if name not in ("win", "draw") or result.win_rate is None:
            options.echo(f"Mean {name} {mean:,.4g} an episode")
    if result.win_rate is not None:
        options.echo(f"Win rate {result.win_rate:.1%}")
    if result.search:
        options.echo(f"With a search of {result.search:,} simulations a move")
    if result.helpers:
        options.echo(f"With the helper actions {', '.join(result.helpers)}")
    if result.opponent is not None:
        outcomes = f"{result.wins} wins, {result.draws} draws, {result.losses} losses"
        options.echo(f"Against {result.opponent}: {outcomes}")


def _show_judgement(source: str, game: str, result: "ReplayEvaluation") -> None:
    steps = f"{result.steps:,} steps, {result.skipped_steps:,} skipped"
    options.echo(f"{source} on {result.replays:,} replays: {steps}")
    options.echo(f"\n{'Head':20} {'Steps':>9} {'Agreement':>10} {'Log-likelihood':>15} {'Distance':>9}")
    whole = {**vars(result), "steps": result.steps - result.skipped_steps, "distance": None}
    for name, row in [("whole action", whole), *result.per_head.items()]:
        distance = _figure(row["distance"], ".2f")
        agreement, likelihood = _figure(row["agreement"], ".1%"), _figure(row["log_likelihood"], ".3f")
        options.echo(f"{name:20} {row['steps']:9,} {agreement:>10} {likelihood:>15} {distance:>9}")
    options.echo(f"\nCritic's error (root mean square): {_figure(result.value_error, ',.3f')}")
    if pair := result.paired:
        options.echo(
            f"From the same {pair.episodes:,} starts of {game}: {pair.agent_return:,.2f} against "
            f"{pair.recorded_return:,.2f}, a difference of {pair.mean_difference:+,.2f}{_interval(pair.ci95)}"
        )
    for reason, count in result.unpaired.items():
        options.echo(f"{count:,} not played from the same start: {reason}")
    if result.disagreements:
        options.echo("\nGreatest disagreements")
    for moment in result.disagreements[:_MOMENTS_SHOWN]:
        options.echo("  {replay}, step {step}: recorded {recorded}; agent {agent}".format(**moment))
