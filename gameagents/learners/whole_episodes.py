"""Keeps the steps of rollouts until their episodes have ended."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from gameagents.envs.batch import joined
from gameagents.learners.rollout import Rollout, joined_rollouts, places_of


def episode_numbers(rollout: Rollout) -> Tensor:
    """[time, game]: how many episodes each game has started so far."""
    return rollout.starts.cumsum(0)


def episode_times(rollout: Rollout) -> Tensor:
    """[time, game]: the steps since the episode started."""
    time = torch.arange(len(rollout.starts), device=rollout.starts.device)[:, None]
    return time - (time * rollout.starts).cummax(0).values


class WholeEpisodes:
    """An episode that a crash or a restart of the games has cut short is never given out."""

    def __init__(self) -> None:
        self._rollouts: list[Rollout] = []
        self.ended = 0

    def add(self, rollout: Rollout) -> None:
        self._rollouts.append(rollout)
        self.ended += int(_endings(rollout).sum())

    def pop(self) -> Rollout:
        """A rollout in which just the steps of the ended episodes are valid."""
        kept = _joined(self._rollouts)
        numbers = episode_numbers(kept)
        endings = numbers.new_zeros(len(numbers) + 1, numbers.shape[1])
        endings.scatter_add_(0, numbers, _endings(kept).long())
        running = (numbers == numbers[-1]) & kept.continues[-1]
        length = int(running.any(1).sum())
        self._rollouts = [_joined([replace(kept, valid=running)], len(numbers) - length)] if length else []
        self.ended = 0
        whole = kept.valid & endings.gather(0, numbers).bool()
        return replace(kept, valid=whole, valid_places=places_of(whole))

    def get_state(self) -> list[dict[str, Any]]:
        return [_renamed(vars(rollout), "continues", "goes_on") for rollout in self._rollouts]

    def set_state(self, state: list[dict[str, Any]], games: int, device: torch.device) -> None:
        self._rollouts, self.ended = [], 0
        for fields in (_renamed(saved, "goes_on", "continues") for saved in state):
            if fields["valid"].shape[1] == games:
                self.add(Rollout(**joined([fields], lambda only: only[0].to(device))))


def _renamed(fields: dict[str, Any], old: str, new: str) -> dict[str, Any]:
    """Checkpoints have a name of their own for one field."""
    return {new if name == old else name: value for name, value in fields.items()}


def _endings(rollout: Rollout) -> Tensor:
    return rollout.valid & ~rollout.continues


def _joined(rollouts: list[Rollout], first_time: int = 0) -> Rollout:
    # Every valid episode starts within the result, so the recurrent state before it does not matter.
    state = rollouts[0].first_state
    return joined_rollouts(
        rollouts, lambda parts: torch.cat([parts[0][first_time:], *parts[1:]]), first_state=state
    )
