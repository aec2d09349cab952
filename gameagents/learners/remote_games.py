"""Games that are played in other processes, as a learner sees them."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from gameagents.envs.interface import Arrays
from gameagents.envs.stepper import Step, Stepper
from gameagents.errors import InputError
from gameagents.learners.rollout import Rollout, SeatSteps, places_of
from gameagents.policy.policy import Tensors


class RemoteGames(Stepper, ABC):
    """They give whole rollouts. They have no `batch`, and `observation` stays their first."""

    @abstractmethod
    def collect(self, length: int, extras: nn.Module) -> Rollout:
        """Take `length` steps in every game, with the agent's present weights and those of `extras`."""

    def step(self, actions: Arrays) -> Step:
        raise InputError("run.rollout_workers must be 0 for a learner that steps the games itself")


def side_by_side(rollouts: Sequence[Rollout], device: torch.device) -> Rollout:
    """One rollout of all their games, on `device`."""

    def joined(parts: Iterable[Tensor | None], dim: int = 1) -> Any:
        tensors = [part for part in parts if part is not None]
        return torch.cat(tensors, dim).to(device) if tensors else None

    def by_name(groups: list[Tensors]) -> Tensors:
        return {name: joined(group[name] for group in groups) for name in groups[0]}

    def each(field: str) -> list[Any]:
        return [getattr(rollout, field) for rollout in rollouts]

    columns = "log_prob", "value", "reward", "next_value", "continues", "truncated", "valid", "starts"
    fields = {name: joined(each(name)) for name in columns}
    fields |= {name: by_name(each(name)) for name in ("inputs", "actions", "extra_values")}
    # A signal that some games have left out counts as 0 in them.
    names = sorted({name for rollout in rollouts for name in rollout.signals})
    signals = [dict.fromkeys(names, torch.zeros_like(own.reward)) | own.signals for own in rollouts]
    if rollouts[0].seats is not None:
        waiting, steps, *per_game, _ = zip(*each("seats"), strict=True)
        state, next_state, terminated = map(joined, per_game)
        fields["seats"] = SeatSteps(joined(waiting), sum(steps), state, next_state, terminated)
    return Rollout(
        **fields,
        signals=by_name(signals),
        first_state=joined(each("first_state"), 0),
        valid_places=places_of(fields["valid"]),
    )
