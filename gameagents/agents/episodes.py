"""Plays a fixed set of episodes to their ends."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gameagents.agents.players import Player
from gameagents.envs.batch import Batch, Outcome, blank_observations, put, take
from gameagents.envs.interface import Arrays
from gameagents.envs.stepper import Episode


class Turn(NamedTuple):
    """One step of some games, with one row for each."""

    games: np.ndarray
    episodes: np.ndarray
    observation: Arrays
    actions: Arrays
    outcome: Outcome


def play_episodes(
    batch: Batch,
    player: Player,
    seeds: Sequence[int],
    watch: Callable[[Turn], None] | None = None,
    is_interrupted: Callable[[], bool] = lambda: False,
) -> Iterator[tuple[int, Episode]]:
    """Play one episode from each seed, and give each with its index as it ends.

    Every episode that starts is finished, so short ones are not favoured. One that is lost to a crash
    is played again.
    """
    waiting = list(reversed(range(len(seeds))))
    episode_of = np.full(batch.size, -1)
    scores, lengths = np.zeros(batch.size), np.zeros(batch.size, np.int64)
    observation = blank_observations(batch.interface, batch.size)
    while (waiting or (episode_of >= 0).any()) and not is_interrupted():
        idle = np.flatnonzero(episode_of < 0)[: len(waiting)]
        if len(idle):
            episode_of[idle] = [waiting.pop() for _ in idle]
            put(observation, idle, batch.reset(idle, [seeds[episode] for episode in episode_of[idle]]))
            player.reset(idle)
            scores[idle] = lengths[idle] = 0
        games = np.flatnonzero(episode_of >= 0)
        seen = take(observation, games)
        actions = player.act(games, seen)
        outcome = batch.step(games, actions)
        if watch is not None:
            watch(Turn(games, episode_of[games], seen, actions, outcome))
        put(observation, games, outcome.observation)
        scores[games] += outcome.reward
        lengths[games] += 1
        waiting += episode_of[games[outcome.void]].tolist()
        for game in games[outcome.ended & ~outcome.void]:
            yield int(episode_of[game]), Episode(float(scores[game]), int(lengths[game]))
        episode_of[games[outcome.ended]] = -1
