"""Experience of the current policy, as a rollout and as minibatches."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor

from gameagents.envs.batch import joined
from gameagents.policy.policy import Tensors

_FEW_SAMPLES = 256


class SeatSteps(NamedTuple):
    """What a team's rollout holds beside a single player's."""

    waiting: Tensor
    """[time, game * seat]: the step took place without a decision of this seat. It may still be rewarded."""
    game_steps: int
    state: Tensor | None
    """[time, game, ...]: the global state, where it was asked for. `next_state` is the one that followed."""
    next_state: Tensor | None
    terminated: Tensor
    """[time, game]"""
    values_waits: bool = False
    """Whether the rollout's values also hold where seats are waiting."""


@dataclass(frozen=True, kw_only=True)
class Rollout:
    """Consecutive steps of all the games. Tensors are [time, game, ...].

    At time t the agent sees `inputs`, of value `value`, plays `actions`, and gets `reward` and `signals`.
    """

    inputs: Tensors
    """The preprocessed entries that the model reads, and the masks."""
    actions: Tensors
    log_prob: Tensor
    value: Tensor
    reward: Tensor
    next_value: Tensor
    """Of the state that followed. It is 0 after game over."""
    continues: Tensor
    """False where time t + 1 is in another episode."""
    truncated: Tensor
    """By a time limit, and not just to stagger the episodes."""
    valid: Tensor
    """False for the places of steps that did not take place."""
    starts: Tensor
    first_state: Tensor | None
    valid_places: Tensor
    """Where `valid` is true, flattened. Choosing by a mask would wait for the device."""
    signals: Tensors = field(default_factory=dict)
    """The declared ones, and "cost", which is 0 in a game that gives none."""
    extra_values: Tensors = field(default_factory=dict)
    """By the name of a further value head, [time, game, 2]: its value and next value."""

    seats: SeatSteps | None = None
    """For a team. Each seat of each game then counts as a game, and is `valid` only where it has decided."""

    @property
    def steps(self) -> int:
        return len(self.valid_places)

    def valid_only(self, values: Tensor) -> Tensor:
        return values.flatten().index_select(0, self.valid_places)


def places_of(valid: Tensor) -> Tensor:
    """A rollout's `valid_places`."""
    return valid.flatten().nonzero().squeeze(1)


def joined_rollouts(
    rollouts: Sequence[Rollout], join: Callable[[list[Tensor]], Tensor], **rest: Any
) -> Rollout:
    """`join` takes their tensors of [time, game, ...]. The `rest` are `first_state`, and any `seats`."""
    names = sorted({name for rollout in rollouts for name in rollout.signals})
    # A signal that some of them have left out counts as 0 there.
    timed = [
        vars(own)
        | {"signals": dict.fromkeys(names, torch.zeros_like(own.reward)) | own.signals}
        | dict.fromkeys(("first_state", "valid_places", "seats"))
        for own in rollouts
    ]
    fields = joined(timed, join)
    return Rollout(**fields | rest | {"valid_places": places_of(fields["valid"])})


def _rows_of(values: Any, rows: Tensor) -> Any:
    return values.index_select(0, rows) if isinstance(values, Tensor) else values[rows]


@dataclass(frozen=True)
class Samples:
    """What one gradient is taken over, as [sample, ...].

    For a recurrent network they are whole sequences, time-major, and `starts` is [time, game].
    """

    inputs: Tensors
    actions: Tensors
    columns: Tensors
    """One number a sample. Always there: "weight", which is 0 for a step that did not take place."""
    starts: Tensor | None = None
    first_state: Tensor | None = None

    @classmethod
    def of(cls, rollout: Rollout, **columns: Tensor) -> "Samples":
        """All the steps of a rollout, with these further `columns` of [time, game, ...]."""
        columns = {**columns, "weight": rollout.valid.float()}
        groups = rollout.inputs, rollout.actions, columns
        flat = ({key: tensor.flatten(0, 1) for key, tensor in group.items()} for group in groups)
        recurrent = rollout.first_state is not None
        samples = cls(*flat, rollout.starts if recurrent else None, rollout.first_state)  # type: ignore[call-arg,arg-type]
        if rollout.seats is not None and recurrent:
            return samples._without_waits(rollout.seats.waiting)
        # Learners that pool their gradients must all have as many minibatches, so a few samples stay padded.
        return samples.without_void() if rollout.seats and rollout.steps >= _FEW_SAMPLES else samples

    def _without_waits(self, waiting: Tensor) -> "Samples":
        """A seat's memory moves on only when it decides, so its decisions close up to one sequence."""
        assert self.starts is not None
        times = waiting.byte().argsort(dim=0, stable=True)[: int((~waiting).sum(0).max())]
        episodes = self.starts.cumsum(0).gather(0, times)
        starts = episodes.diff(dim=0, prepend=torch.zeros_like(episodes[:1])) != 0
        rows = times * waiting.shape[1] + torch.arange(waiting.shape[1], device=times.device)
        return self._taken(rows.flatten(), starts, self.first_state)

    def __len__(self) -> int:
        return len(self.columns["weight"])

    def split(self, parts: int, shuffle: bool) -> Iterator["Samples"]:
        """Nearly equal parts; fewer of them if there are not enough samples or sequences."""
        units = len(self) if self.starts is None else self.starts.shape[1]
        if min(parts, units) == 1:
            yield self
            return
        device = self.columns["weight"].device
        order = (torch.randperm if shuffle else torch.arange)(units, device=device)
        for chosen in order.tensor_split(min(parts, units)):
            rows, starts, state = chosen, None, None
            if self.starts is not None and self.first_state is not None:
                rows = (torch.arange(len(self.starts), device=device)[:, None] * units + chosen).flatten()
                starts, state = self.starts[:, chosen], self.first_state[chosen]
            yield self._taken(rows, starts, state)

    def in_parts_of(self, size: int | None, shuffle: bool) -> Iterator["Samples"]:
        """Parts of about `size` at most, but of whole sequences."""
        return self.split(math.ceil(len(self) / (size or len(self))), shuffle)

    def with_shares(self, at_once: int | None) -> Iterator[tuple["Samples", Tensor]]:
        """Parts of about `at_once` at most, with each sample's share in a mean over all the parts."""
        count = self.columns["weight"].sum().clamp_(min=1)
        return ((part, part.columns["weight"] / count) for part in self.in_parts_of(at_once, shuffle=False))

    def without_void(self) -> "Samples":
        """Leave out the samples of weight 0, unless that would break sequences."""
        return self._taken(self.columns["weight"].nonzero().squeeze(1)) if self.starts is None else self

    def _taken(self, rows: Tensor, starts: Tensor | None = None, state: Tensor | None = None) -> "Samples":
        groups = self.inputs, self.actions, self.columns
        inputs, actions, columns = ({key: _rows_of(own[key], rows) for key in own} for own in groups)
        return Samples(inputs, actions, columns, starts, state)
