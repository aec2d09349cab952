"""Plays an agent from the starts of replays, to compare the scores episode by episode."""

import json
from collections import Counter
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from gameagents.agents import Agent
from gameagents.agents.episodes import Turn, play_episodes
from gameagents.config.bindings import from_mapping
from gameagents.config.job import named
from gameagents.config.resolution import Config
from gameagents.envs.batch import take
from gameagents.envs.interface import Arrays
from gameagents.errors import InputError
from gameagents.evaluation.matches import MAX_GAMES_AT_ONCE, open_match
from gameagents.evaluation.statistics import mean_interval
from gameagents.replays.adapting import AdaptedReplay
from gameagents.replays.replaying import differing_entries, recorded_config
from gameagents.storage.agents import is_baseline


@dataclass(frozen=True)
class Paired:
    episodes: int
    agent_return: float
    recorded_return: float
    mean_difference: float
    """The agent's return less the recorded one."""
    ci95: tuple[float, float] | None


class _Start(NamedTuple):
    seed: int
    score: float
    observation: Arrays
    """Empty where the start has been confirmed already."""


class Pairing:
    """Gathers replays with the same settings, and plays them in batches."""

    def __init__(self, agent: Agent, seed: int, greedy: bool) -> None:
        self._agent, self._seed, self._greedy = agent, seed, greedy
        self._key = ""
        self._config: Config | None = None
        self._waiting: list[_Start] = []
        self._pairs: list[tuple[float, float]] = []
        self.left_out: Counter[str] = Counter()

    def add(self, adapted: AdaptedReplay) -> None:
        replay, header = adapted.replay, adapted.replay.header
        if header.seed is None or header.ending == "stopped":
            self.left_out["no seed" if header.seed is None else "the recorded episode is unfinished"] += 1
            return
        if header.opponent and (not is_baseline(header.opponent) or "," in header.opponent):
            self.left_out["the opponent was a saved agent or a mixture"] += 1
            return
        key = json.dumps([header.config, header.opponent, header.game_version])
        if key != self._key or len(self._waiting) == MAX_GAMES_AT_ONCE:
            self._play()
            self._key, self._config = key, None
        try:
            self._config = self._config or self._settings_for(adapted)
        except InputError as error:
            self.left_out[str(error).replace(str(replay.path), "the replay")] += 1
            return
        first = {} if adapted.differences else take(next(iter(replay)).observation, [0])
        self._waiting.append(_Start(header.seed, header.score, first))

    def finish(self) -> Paired | None:
        self._play()
        if not self._pairs:
            return None
        own, recorded = zip(*self._pairs, strict=True)
        differences = [score - recorded_score for score, recorded_score in self._pairs]
        return Paired(len(own), fmean(own), fmean(recorded), fmean(differences), mean_interval(differences))

    def _settings_for(self, adapted: AdaptedReplay) -> Config:
        agent, header = self._agent, adapted.replay.header
        config = recorded_config(adapted.replay, agent.config.registry, agent.game)
        if adapted.differences:
            config = agent.config_for(header.game)
        if config.launch.backend != header.backend or config.game.version != header.game_version:
            raise InputError("the game's version or back end is not the recorded one")
        opponent = from_mapping({"opponent.player": header.opponent or "random"}, "the replay")
        return config.changed([*opponent, *named(seed=self._seed + len(self._pairs))])

    def _play(self) -> None:
        starts, self._waiting = self._waiting, []
        if not starts or self._config is None:
            return
        same_start: dict[int, bool] = {}

        def watch(turn: Turn) -> None:
            for row, episode in enumerate(turn.episodes.tolist()):
                if episode not in same_start:
                    # Against an opponent the first observation may follow a move, which is its own choice.
                    recorded = {} if match.opponents else starts[episode].observation
                    same_start[episode] = not differing_entries(recorded, take(turn.observation, [row]))

        with open_match(self._agent, self._config, len(starts), self._greedy) as match:
            ended = list(play_episodes(match.batch, match.player, [start.seed for start in starts], watch))
        for index, episode in ended:
            if same_start[index]:
                self._pairs.append((episode.score, starts[index].score))
            else:
                self.left_out["the seed does not give the recorded start"] += 1
