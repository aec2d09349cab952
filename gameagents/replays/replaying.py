"""Plays a replay's actions again in its game."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from gameagents.agents import Player
from gameagents.config.job import named
from gameagents.config.resolution import Config
from gameagents.envs.batch import Batch, take
from gameagents.envs.interface import Arrays
from gameagents.envs.launch import open_games
from gameagents.errors import InputError, RunError
from gameagents.registry import Registry
from gameagents.storage.agents import stored_config
from gameagents.storage.replay_file import Replay, Steps

ONE_GAME = np.zeros(1, np.int64)


class Divergence(RunError):
    """The game does not go as it was recorded."""


@dataclass(frozen=True)
class Rerun:
    replay: Replay
    batch: Batch

    def steps(self) -> Iterator[Steps | None]:
        """Give each recorded step while the game stands just before it, and None at the end."""
        header, number = self.replay.header, 0
        assert header.seed is not None
        seen, ending = self.batch.reset(ONE_GAME, [header.seed]), None
        for steps in self.replay:
            for row in range(len(steps.reward)):
                if ending is not None:
                    raise _differs(number - 1, f"the episode is {ending}, but the replay goes on")
                step = steps.rows(slice(row, row + 1))
                _compare(step.observation, seen, number)
                yield step
                outcome = self.batch.step(ONE_GAME, step.actions)
                if outcome.void[0]:
                    raise Divergence(f"the game crashed at step {number}")
                if not np.isclose(outcome.reward[0], step.reward[0], rtol=1e-6):
                    raise _differs(number, f"the reward is {outcome.reward[0]:g}, not {step.reward[0]:g}")
                ending = "terminated" if outcome.terminated[0] else "truncated" if outcome.ended[0] else None
                seen, number = outcome.observation, number + 1
        _compare(self.replay.final_observation(), seen, number)
        if (ending or "stopped") != header.ending:
            raise _differs(number - 1, f"the episode is {ending or 'not over'}, not {header.ending}")
        yield None


def recorded_config(replay: Replay, registry: Registry, game: str | None = None) -> Config:
    """`game` repeats the replay's own id, where a stored file may not choose it."""
    same = game if registry.stands_for(game, replay.header.game) else None
    return stored_config(replay.header.config, replay.path, registry, named(game=same))


@contextmanager
def rerun(replay: Replay, config: Config, pictures: bool = False) -> Iterator[Rerun]:
    header = replay.header
    if header.seed is None:
        raise InputError(f"{replay.path} has no seed, so it cannot be played again")
    if header.game_version != config.game.version:
        raise Divergence(
            f"it was recorded under other rules: the version of {header.game} has changed since it was "
            f"recorded, from {header.game_version} to {config.game.version}. Its steps can still be "
            "judged, drawn and cloned, but not played again"
        )
    with open_games(config, 1, lambda _: _RecordedOpponent(replay), pictures=pictures) as batch:
        if differences := replay.interface.differences(batch.interface, ("the replay", "the game now")):
            raise Divergence("the game has changed: " + "; ".join(differences))
        yield Rerun(replay, batch)


def verify(replay: Replay, registry: Registry, game: str | None = None) -> str | None:
    """Give the first difference, or None if there is none."""
    try:
        with rerun(replay, recorded_config(replay, registry, game)) as again:
            for _ in again.steps():
                pass
    except Divergence as difference:
        return str(difference)
    return None


def differing_entries(recorded: Arrays, seen: Arrays) -> list[str]:
    # Sines and the like differ in their last bits from one machine to the next.
    def same(old: np.ndarray, new: np.ndarray) -> bool:
        return np.allclose(old, new, 1e-5, 1e-7) if old.dtype.kind == "f" else np.array_equal(old, new)

    return [key for key, array in recorded.items() if not same(array, seen[key])]


def _differs(number: int, how: str) -> Divergence:
    return Divergence(f"step {number} differs: {how}")


def _compare(recorded: Arrays, seen: Arrays, number: int) -> None:
    if keys := differing_entries(recorded, seen):
        raise Divergence(f"step {number} differs in what is observed: {', '.join(keys)}")


class _RecordedOpponent(Player):
    def __init__(self, replay: Replay) -> None:
        self._actions, self._played = replay.opponent_actions(), 0

    def act(self, games: np.ndarray, observation: Arrays) -> Arrays:
        first, self._played = self._played, self._played + len(games)
        if self._played > len(next(iter(self._actions.values()), ())):
            raise Divergence("the opponent is to move, but has no recorded move left")
        return take(self._actions, slice(first, self._played))
