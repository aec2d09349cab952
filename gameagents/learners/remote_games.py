"""Games that are played in other processes, as a learner sees them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor, nn

from gameagents.envs.batch import joined
from gameagents.envs.interface import Arrays
from gameagents.envs.stepper import Step, Stepper
from gameagents.errors import InputError
from gameagents.learners.rollout import Rollout, SeatSteps, joined_rollouts


class RemoteGames(Stepper, ABC):
    """They give whole rollouts. They have no `batch`, and `observation` stays their first."""

    @abstractmethod
    def collect(self, length: int, extras: nn.Module) -> Rollout:
        """Take `length` steps in every game, with the agent's present weights and those of `extras`."""

    def step(self, actions: Arrays) -> Step:
        raise InputError("run.rollout_workers must be 0 for a learner that steps the games itself")


def side_by_side(rollouts: Sequence[Rollout], device: torch.device) -> Rollout:
    """One rollout of all their games, on `device`."""

    def join(parts: Sequence[Tensor], dim: int = 1) -> Tensor:
        return torch.cat(list(parts), dim).to(device)

    seats = None
    if teams := [rollout.seats for rollout in rollouts if rollout.seats is not None]:
        waiting, steps, *per_game, _ = zip(*teams, strict=True)
        seats = SeatSteps(join(waiting), sum(steps), *(joined(parts, join) for parts in per_game))
    first_state = joined([rollout.first_state for rollout in rollouts], partial(join, dim=0))
    return joined_rollouts(rollouts, join, first_state=first_state, seats=seats)
