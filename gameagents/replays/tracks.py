"""Splits a team's replay into one episode for each seat."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gameagents.envs.batch import take
from gameagents.envs.interface import Arrays
from gameagents.envs.seats import ACTING, REWARDS, SeatedInterface
from gameagents.storage.replay_file import Replay, Steps


def tracks(replay: Replay) -> list[Replay]:
    """Each holds the decisions of one seat, with the rewards that followed until its next."""
    if not isinstance(replay.interface, SeatedInterface):
        return [replay]
    pieces = [{key: steps.observation[key] for key in (ACTING, REWARDS)} for steps in replay]
    acting = np.concatenate([piece[ACTING] for piece in pieces])
    # An observation holds the rewards of the step before it.
    rewards = np.concatenate([piece[REWARDS] for piece in [*pieces, replay.final_observation()]])[1:]
    return [
        _Track(replay, seat, np.add.reduceat(rewards[:, seat], np.flatnonzero(acting[:, seat])))
        for seat in np.flatnonzero(acting.any(0)).tolist()
    ]


def of_seat(steps: Steps, seat: int, replay: Replay) -> Steps:
    """These steps of a team's replay as one seat saw and played them, with the team's reward."""
    column = slice(None), seat
    observation = {key: steps.observation[key][column] for key in replay.interface.seat.layout}
    own = {"actions": take(steps.actions, column), "opinion": take(steps.opinion, column)}
    return steps._replace(observation=observation, **own)  # type: ignore[arg-type]


class _Track(Replay):
    def __init__(self, whole: Replay, seat: int, rewards: np.ndarray) -> None:
        self._whole, self._seat, self._rewards = whole, seat, rewards
        self.path, self.format, self.interface = whole.path, whole.format, whole.interface.seat
        final = whole.final_observation()
        self._final = {key: final[key][:, seat] for key in self.interface.layout}
        ending = whole.header.ending if final[ACTING][0, seat] else "terminated"
        self.header = replace(whole.header, seed=None, steps=len(rewards), score=rewards.sum(), ending=ending)

    def __iter__(self) -> Iterator[Steps]:
        done = 0
        for steps in self._whole:
            if len(rows := np.flatnonzero(steps.observation[ACTING][:, self._seat])):
                own = of_seat(steps, self._seat, self._whole).rows(rows)
                yield own._replace(reward=self._rewards[done : done + len(rows)])
                done += len(rows)

    def final_observation(self) -> Arrays:
        return self._final
