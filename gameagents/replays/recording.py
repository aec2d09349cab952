"""Writes episodes to replay files as they are played."""

import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np

from gameagents.agents import Assessment, Player
from gameagents.agents.episodes import Turn
from gameagents.config.resolution import Config
from gameagents.envs.batch import joined, take
from gameagents.envs.interface import Arrays, Interface
from gameagents.errors import InputError, RunError
from gameagents.specs import Point
from gameagents.storage.replay_file import SUFFIX, Header, ReplayWriter, Steps


def header_for(
    config: Config, player: dict[str, Any], seed: int | None, opponent: str | None = None
) -> Header:
    backend, game = config.launch.backend, config.game
    rules = {key: config.values["env"][key] for key in ("action_repeat", "max_episode_steps")}
    rules |= {
        key: value for key in ("team", "teams") if (value := config.values["env"][key]) not in (None, [])
    }
    sections = {"run": {"game": game.name}, game.gin_name: config.values[game.gin_name], "env": rules}
    sections |= {"gin": config.values["gin"]} if config.configurables.bindings else {}
    played: Any = {"game": game.name, "game_version": game.version, "backend": backend, "config": sections}
    return Header(**played, seed=seed, player=player, opponent=opponent)


def new_paths(folder: Path, stem: str) -> Callable[[int], Iterator[Path]]:
    """Make the folder. An episode's names go on from its index, counted from the highest number there."""
    stem = re.sub(r"[^\w-]+", "-", stem)[:100]
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder {folder}: {error.strerror}") from None
    numbers = [path.stem.removeprefix(f"{stem}-") for path in folder.glob(f"{stem}-*{SUFFIX}")]
    first = max((int(number) + 1 for number in numbers if number.isdecimal()), default=0)
    return lambda index: (folder / f"{stem}-{n:05d}{SUFFIX}" for n in itertools.count(first + index))


def opinion_of(assessment: Assessment | None, interface: Interface) -> Arrays:
    """What videos show of the policy: its value, its first head and its point heads."""
    if assessment is None:
        return {}
    opinion = {} if assessment.value is None else {"value": assessment.value}
    for index, (name, head) in enumerate(interface.action.heads.items()):
        chances = assessment.probabilities.get(name)
        if chances is not None and isinstance(head, Point):
            opinion[f"head/{name}"] = np.rint(
                255 * chances / chances.max(-1, keepdims=True).clip(1e-30)
            ).astype(np.uint8)
        elif chances is not None and index == 0:
            opinion[f"head/{name}"] = chances.astype(np.float16)
    return opinion


class NotedPlayer(Player):
    """Keeps the moves that an opponent makes in each game's episode."""

    def __init__(self, player: Player, seats: int) -> None:
        self._player, self._seats = player, seats
        self._moves: dict[int, list[Arrays]] = defaultdict(list)

    def act(self, games: np.ndarray, observation: Arrays) -> Arrays:
        actions = self._player.act(games, observation)
        for row, game in enumerate((games // self._seats).tolist()):
            self._moves[game].append(take(actions, [row]))
        return actions

    def reset(self, games: np.ndarray) -> None:
        self._player.reset(games)

    def pop_moves(self, game: int) -> Arrays:
        return joined(self._moves.pop(game, [{}]))


@dataclass
class Recorder:
    """Watches `play_episodes`. An episode that does not reach its end leaves no file."""

    paths: Callable[[int], Iterator[Path]]
    headers: Callable[[int], Header]
    interface: Interface
    player: Player
    opponent: NotedPlayer | None
    resolve_helpers: Callable[[Any, Any], Mapping[str, Any]] | None
    written: list[Path] = field(default_factory=list)
    _open: dict[int, ReplayWriter] = field(default_factory=dict)
    _latest: dict[int, Arrays] = field(default_factory=dict)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        while self._open:
            self._open.popitem()[1].abandon()

    def __call__(self, turn: Turn) -> None:
        outcome, opinion = turn.outcome, opinion_of(self.player.assess(turn.actions), self.interface)
        roles = {name: np.asarray(role, np.int64) for name, role in self.player.roles().items()}
        skipped, calls = np.zeros(len(turn.games), bool), self._calls(turn)
        steps = Steps(turn.observation, turn.actions, outcome.reward, skipped, opinion, calls, roles)
        for row, (game, episode) in enumerate(zip(turn.games.tolist(), turn.episodes.tolist(), strict=True)):
            if game not in self._open:
                self._open[game] = ReplayWriter(self.paths(episode), self.headers(episode), self.interface)
            try:
                self._open[game].add(steps.rows([row]), take(outcome.signals, [row]))
            except RunError:
                self._open.pop(game).abandon()
                raise
            self._latest[game] = take(outcome.observation, [row])
            if outcome.void[row]:
                self._opponents_moves(game)
                self._open.pop(game).abandon()
            elif outcome.terminated[row] or outcome.truncated[row]:
                self._finish(game, "terminated" if outcome.terminated[row] else "truncated")

    def stop(self, games: Sequence[int]) -> None:
        """Keep these games' episodes as far as they have come."""
        for game in set(games) & set(self._open):
            self._finish(game, "stopped")

    def _calls(self, turn: Turn) -> Arrays:
        if self.resolve_helpers is None:
            return {}
        observations = self.interface.observations(turn.observation)
        actions = self.interface.actions(turn.actions)
        calls = list(map(self.resolve_helpers, observations, actions))
        return {name: np.array([call[name] for call in calls]) for name in calls[0]}

    def _finish(self, game: int, ending: Any) -> None:
        writer = self._open.pop(game)  # first, so that a failure is not followed by a second try
        try:
            writer.finish(self._latest.pop(game), ending, self._opponents_moves(game))
        finally:
            writer.abandon()
        self.written.append(writer.path)

    def _opponents_moves(self, game: int) -> Arrays:
        return self.opponent.pop_moves(game) if self.opponent else {}
