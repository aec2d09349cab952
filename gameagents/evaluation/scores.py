"""Scores an agent on fresh episodes."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from statistics import fmean

from rich.console import Console
from rich.progress import track

from gameagents.agents import Agent
from gameagents.config.job import Settings, named, read_settings
from gameagents.config.resolution import Config
from gameagents.devices import choose_device, default_threads, torch_settings
from gameagents.envs.batch import Batch
from gameagents.envs.launch import open_games
from gameagents.errors import InputError
from gameagents.evaluation.episodes import play_episodes
from gameagents.evaluation.statistics import mean_interval
from gameagents.seeds import derive_seed
from gameagents.storage.agents import check_fit
from gameagents.storage.checkpoints import sha256_of

MAX_EPISODES = 10_000_000
_MAX_GAMES_AT_ONCE = 64


@dataclass(frozen=True)
class Evaluation:
    """The fields are those of `gameagents eval --json`."""

    game: str
    backend: str | None
    episodes: int
    mean_return: float
    ci95: tuple[float, float] | None
    mean_length: float
    returns: list[float]
    lengths: list[int]
    weights_sha256: str | None
    seed: int
    greedy: bool


def evaluate(
    agent: Agent,
    episodes: int = 100,
    *,
    seed: int = 0,
    greedy: bool = False,
    game: str | None = None,
    settings: Settings | None = None,
    device: str = "cpu",
    progress: bool = False,
) -> Evaluation:
    """Play `episodes` that training has not seen, on the agent's own game unless told otherwise.

    The same `seed` gives every agent the same starts.
    """
    if not isinstance(agent, Agent):
        raise InputError(f"evaluate() takes an agent, not {agent!r}. Open one with gameagents.load().")
    if not isinstance(episodes, int) or not 1 <= episodes <= MAX_EPISODES:
        raise InputError(f"--episodes must be a whole number from 1 to {MAX_EPISODES:,}, not {episodes!r}")
    config = agent.config.changed(
        [*read_settings(settings, agent.config.registry), *named(game=game, seed=seed)]
    )
    first_seed = derive_seed(config.run.seed, "evaluation")
    with playing(agent, config, episodes, device) as batch:
        ending = play_episodes(
            batch, agent.player(batch.size, greedy), range(first_seed, first_seed + episodes)
        )
        console = Console(stderr=True)
        shown = progress and console.is_interactive
        ended = dict(track(ending, "Playing", episodes, console=console, transient=True, disable=not shown))
    returns = [ended[index].score for index in range(episodes)]
    lengths = [ended[index].length for index in range(episodes)]
    weights = agent.weights()
    return Evaluation(
        game=config.game.name,
        backend=config.launch.backend,
        episodes=episodes,
        mean_return=fmean(returns),
        ci95=mean_interval(returns),
        mean_length=fmean(lengths),
        returns=returns,
        lengths=lengths,
        weights_sha256=sha256_of(weights) if weights else None,
        seed=seed,
        greedy=greedy,
    )


@contextmanager
def playing(
    agent: Agent, config: Config, episodes: int, device: str = "cpu", pictures: bool = False
) -> Iterator[Batch]:
    """Start games that the agent fits, and seed its choices."""
    chosen = choose_device(device)
    agent.to(chosen)
    with (
        torch_settings(derive_seed(config.run.seed, "choices"), chosen, default_threads()),
        open_games(config, min(episodes, _MAX_GAMES_AT_ONCE), pictures=pictures) as batch,
    ):
        check_fit(agent, batch.interface, config.game.name)
        yield batch
