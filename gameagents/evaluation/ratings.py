"""Rates agents by a round robin."""

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from gameagents.config.job import Settings
from gameagents.envs.launch import read_whole_interface
from gameagents.envs.seats import SeatedInterface
from gameagents.errors import InputError
from gameagents.evaluation.scores import evaluate
from gameagents.registry import PluginSource, Registry
from gameagents.storage.agents import is_baseline, open_agent

MAX_AGENTS = 100
_ELO_PER_LOGIT = 400 / math.log(10)
_NEWTON_STEPS = 50


@dataclass(frozen=True)
class Rating:
    name: str
    elo: float
    """The ratings have a mean of 0. A lead of 400 stands for odds of 10 to 1."""
    ci95: tuple[float, float]
    score: float
    """Its share of the points in all its games, with half a point for a draw."""


@dataclass(frozen=True)
class Pairing:
    """The results of `first` against `second`."""

    first: str
    second: str
    wins: int
    draws: int
    losses: int


@dataclass(frozen=True)
class Tournament:
    """The fields are those of `gameagents rate --json`. The best rating comes first."""

    game: str
    backend: str | None
    ratings: list[Rating]
    pairings: list[Pairing]


def elo_ratings(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Bradley and Terry's likeliest ratings and their standard errors, where i took points[i, j] from j.

    Each pair is given one more draw, so that an agent that has never lost still has a finite rating.
    """
    points = points + 0.5 * (1 - np.eye(len(points)))
    games, logits = points + points.T, np.zeros(len(points))
    for _ in range(_NEWTON_STEPS):
        chances = special.expit(logits[:, None] - logits)
        weights = games * chances * (1 - chances)
        covariance = np.linalg.pinv(np.diag(weights.sum(1)) - weights, 1e-10, hermitian=True)
        step = covariance @ (points - games * chances).sum(1)
        logits += step / max(1.0, np.abs(step).max())
    return _ELO_PER_LOGIT * logits, _ELO_PER_LOGIT * np.sqrt(covariance.diagonal())


def rate(
    names: Sequence[str],
    episodes: int,
    *,
    game: str | None = None,
    settings: Settings | None = None,
    plugins: Iterable[PluginSource] = (),
    seed: int = 0,
    search: int = 0,
) -> Tournament:
    """Each pair plays `episodes` starts, and then the same again with the sides swapped.

    All play the game of the first saved agent, with its settings. The saved ones `search`.
    """
    if not 2 <= len(names) <= MAX_AGENTS:
        raise InputError(f"a rating needs 2 to {MAX_AGENTS} agents, not {len(names)}")
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{repeated[0]} is named twice")
    registry = Registry(plugins)
    first = open_agent(min(names, key=is_baseline), registry, game, settings)
    config = first.config
    interface = read_whole_interface(config)
    teams = config.env.teams or interface.seats.teams if isinstance(interface, SeatedInterface) else ()
    if config.game.players != 2 and len(set(teams)) < 2:
        raise InputError(f"{first.game} has no rivals to rate. Compare agents on it with eval or report.")
    shared = {f"{config.game.gin_name}.{key}": value for key, value in first.game_settings.items()}
    shared |= {"env.team": None, "env.teams": config.env.teams}
    agents = [open_agent(name, registry, first.game, shared) for name in names]
    wins, draws = np.zeros((2, len(names), len(names)), int)
    for own, other in itertools.permutations(range(len(names)), 2):
        own_search, others = (0 if is_baseline(names[index]) else search for index in (own, other))
        match: Any = {"opponent": names[other], "search": own_search, "settings": {"opponent.search": others}}
        result = evaluate(agents[own], episodes, seed=seed, progress=True, **match)
        wins[own, other] += result.wins
        wins[other, own] += result.losses
        draws[[own, other], [other, own]] += result.draws
    points = wins + draws / 2
    shares = points.sum(1) / (2 * episodes * (len(names) - 1))
    ratings = [
        Rating(name, float(elo), (float(elo - 1.96 * error), float(elo + 1.96 * error)), float(share))
        for name, elo, error, share in zip(names, *elo_ratings(points), shares, strict=True)
    ]
    pairings = [
        Pairing(names[i], names[j], int(wins[i, j]), int(draws[i, j]), int(wins[j, i]))
        for i, j in itertools.combinations(range(len(names)), 2)
    ]
    return Tournament(first.game, config.launch.backend, sorted(ratings, key=lambda r: -r.elo), pairings)
