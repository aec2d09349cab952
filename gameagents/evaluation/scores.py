"""Scores an agent on fresh episodes."""

import contextlib
import os
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from rich.console import Console
from rich.progress import track

from gameagents.agents import Agent
from gameagents.agents.episodes import Turn, play_episodes
from gameagents.config.job import Settings, named, read_settings
from gameagents.config.schema import as_given, plain
from gameagents.config.scoping import method_of
from gameagents.envs.signals import DRAW, WIN, SignalSums
from gameagents.errors import InputError
from gameagents.evaluation.matches import Match, Opponents, against, episode_seeds, open_match, weights_sha256
from gameagents.evaluation.statistics import mean_interval
from gameagents.files import user_path

MAX_EPISODES = 10_000_000


@dataclass(frozen=True)
class Evaluation:
    """The fields are those of `gameagents eval --json`. `opponent` to `losses` are None in a game for one."""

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
    helpers: list[str]
    opponent: str | None
    wins: int | None
    draws: int | None
    losses: int | None
    method: str | None
    """How the agent was trained. None for a baseline."""
    roles: dict[str, dict[str, float]]
    """The share of steps of each skill or stage, such as {"skill": {"0": 0.25, "3": 0.75}}."""
    settings: dict[str, Any] = field(default_factory=dict)
    """The game's settings as it was played, by name, with defaults and choices such as 'auto' resolved."""
    signals: dict[str, float] = field(default_factory=dict)
    """The mean sum of each signal over an episode."""
    win_rate: float | None = None
    """The share of episodes won, against an opponent or by the game's own signal "win"."""
    search: int = 0
    """The agent's simulations a move."""


class _Watcher:
    def __init__(self, match: Match, episodes: int, recorder: Callable[[Turn], None] | None) -> None:
        self._player, self._recorder = match.player, recorder
        self.signals = SignalSums(match.batch.size, episodes)
        self._steps: dict[str, Counter[int]] = defaultdict(Counter)

    def __call__(self, turn: Turn) -> None:
        for name, numbers in self._player.roles().items():
            self._steps[name].update(numbers.tolist())
        outcome = turn.outcome
        self.signals.add(turn.games, outcome.signals)
        self.signals.end(turn.games[outcome.ended], turn.games[outcome.ended & ~outcome.void])
        if self._recorder is not None:
            self._recorder(turn)

    def shares(self) -> dict[str, dict[str, float]]:
        return {
            name: {str(number): steps[number] / steps.total() for number in sorted(steps)}
            for name, steps in self._steps.items()
        }


def evaluate(
    agent: Agent,
    episodes: int = 100,
    *,
    seed: int = 0,
    greedy: bool = False,
    game: str | None = None,
    settings: Settings | None = None,
    opponent: Opponents | None = None,
    record: str | os.PathLike[str] | None = None,
    device: str = "cpu",
    progress: bool = False,
    search: int = 0,
) -> Evaluation:
    """Play `episodes` that training has not seen, on the agent's own game unless told otherwise.

    The same `seed` gives every agent the same starts. `record` is a folder for replays.
    With `search`, the agent runs so many simulations for each move.
    """
    if not isinstance(agent, Agent):
        raise InputError(f"evaluate() takes an agent, not {agent!r}. Open one with gameagents.load().")
    if not isinstance(episodes, int) or not 1 <= episodes <= MAX_EPISODES:
        raise InputError(f"--episodes must be a whole number from 1 to {MAX_EPISODES:,}, not {episodes!r}")
    changes = [*read_settings(settings, agent.config.registry), *named(game=game, seed=seed)]
    config = against(agent.config.changed(changes), opponent)
    seeds, console = episode_seeds(config.run.seed, episodes), Console(stderr=True)
    with (
        open_match(agent, config, episodes, greedy, device, record is not None, search) as match,
        contextlib.nullcontext() if record is None else match.recorder(user_path(record), seeds) as recorder,
    ):
        watcher = _Watcher(match, episodes, recorder)
        ending = play_episodes(match.batch, match.player, seeds, watcher)
        shown = progress and console.is_interactive
        ended = dict(track(ending, "Playing", episodes, console=console, transient=True) if shown else ending)
    returns = [ended[index].score for index in range(episodes)]
    lengths = [ended[index].length for index in range(episodes)]
    signals = watcher.signals.means()
    wins = draws = losses = None
    if match.opponents:
        wins, draws = (round(signals.get(name, 0) * episodes) for name in (WIN, DRAW))
        losses = episodes - wins - draws
    return Evaluation(
        game=config.game.name,
        backend=config.launch.backend,
        episodes=episodes,
        mean_return=fmean(returns),
        ci95=mean_interval(returns),
        mean_length=fmean(lengths),
        returns=returns,
        lengths=lengths,
        weights_sha256=weights_sha256(agent),
        seed=seed,
        greedy=greedy,
        helpers=list(config.launch.helpers),
        opponent=", ".join(match.opponents) or None,
        wins=wins,
        draws=draws,
        losses=losses,
        method=method_of(agent.config) if agent.weights() else None,
        roles=watcher.shares(),
        signals=signals,
        search=search,
        win_rate=signals.get(WIN),
        settings=plain(as_given(config.values[config.game.gin_name])),
    )
