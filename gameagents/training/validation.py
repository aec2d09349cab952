"""Scores the agent in training at intervals, on fixed episodes and against fixed opponents."""

from statistics import fmean

from gameagents.agents.base import Agent
from gameagents.agents.opponents import SELF
from gameagents.config.resolution import Config
from gameagents.errors import InputError, blamed_on, notes, printable
from gameagents.evaluation.matches import against, open_match
from gameagents.evaluation.scores import Evaluation, evaluate
from gameagents.seeds import derive_seed

SCORE = "eval/mean_return"


def check_opponents(agent: Agent, config: Config, device: str) -> None:
    """So that a wrong one is refused before any training."""
    settings = config.section("evaluation")
    with config.located():
        if settings.opponents and settings.every_steps is None:
            raise InputError("evaluation.opponents needs evaluation.every_steps")
        if SELF in settings.opponents:
            raise InputError("evaluation.opponents must stay the same, so they cannot include 'self'")
        for name in settings.opponents:
            with (
                blamed_on("evaluation.opponents"),
                open_match(agent, against(config, name), 1, False, device) as match,
            ):
                if not match.opponents:
                    raise InputError(f"{config.game.name} has no seat for an opponent")


def validate(agent: Agent, config: Config, device: str, steps: int) -> dict[str, float]:
    """Gives metrics. Its episodes are not those of `eval`, whose score the choice of the best would raise."""
    settings, seed = config.section("evaluation"), derive_seed(config.run.seed, "validation") % 2**31
    results = {
        name: evaluate(agent, settings.episodes, seed=seed, opponent=name, device=device)
        for name in settings.opponents or [None]
    }
    notes.info(printable(f"At {steps:,} steps: {'; '.join(map(_in_words, results.values()))}"))
    metrics = _means("eval", list(results.values()))
    for name, result in results.items() if len(results) > 1 else ():
        metrics |= _means(f"eval/{name}", [result])
    return metrics


def _means(prefix: str, results: list[Evaluation]) -> dict[str, float]:
    metrics = {f"{prefix}/mean_return": fmean(result.mean_return for result in results)}
    rates = [result.win_rate for result in results if result.win_rate is not None]
    return metrics | ({f"{prefix}/win_rate": fmean(rates)} if rates else {})


def _in_words(result: Evaluation) -> str:
    if result.opponent is None:
        return f"mean return {result.mean_return:,.2f} in {result.episodes:,} episodes"
    return f"{result.wins} wins, {result.draws} draws and {result.losses} losses against {result.opponent}"
