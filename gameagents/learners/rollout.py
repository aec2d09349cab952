"""Collects experience with the current policy, and cuts it into minibatches."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from gameagents.agents.policy_agent import CORE, PolicyAgent, PolicyOutput, to_arrays
from gameagents.envs.batch import joined, take
from gameagents.envs.interface import Arrays
from gameagents.envs.seats import ACTING, acting_rows
from gameagents.envs.signals import COST, add_signals
from gameagents.envs.stepper import Step, Stepper
from gameagents.learners.base import NotFinite
from gameagents.models.heads import ValueHead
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


class Decision(NamedTuple):
    inputs: Tensors
    actions: Tensors
    log_prob: Tensor
    value: Tensor
    """[game, value head]"""
    memory: Tensors


class Moment(NamedTuple):
    starts: np.ndarray
    decision: Decision
    step: Step
    final_value: Tensor
    timed_out: np.ndarray
    signals: Arrays
    acting: np.ndarray | None = None
    """For a team: [game * seat]."""
    states: tuple[np.ndarray, ...] = ()
    """For a team: the global state, and the one that followed."""


Stacker = Callable[[Sequence[Any]], Any]


class Collector:
    """Plays the games with the agent's present policy. Rollouts stay on the agent's device.

    With `pack`, a model may store its inputs in a compact form that only it can read.
    """

    _seats = 1

    def __init__(
        self,
        agent: PolicyAgent,
        games: Stepper,
        pack: bool = False,
        value_heads: Mapping[str, ValueHead] | None = None,
    ) -> None:
        self._agent, self._games, self._pack, self._value_heads = agent, games, pack, value_heads or {}
        rows = len(games.games) * self._seats
        self._memory = agent.blank_memory(rows)
        self._no_value = torch.zeros(rows, 1 + len(self._value_heads), device=agent.device)

    def collect(self, length: int) -> Rollout:
        """Take `length` steps in every game."""
        agent, games, first_state = self._agent, self._games, self._memory.get(CORE)
        with torch.inference_mode():
            moments: Any = Moment(*zip(*(self._play() for _ in range(length)), strict=True))
            last_value = self._values_in(games.observation, games.games, self._fresh_memory())
        reward, terminated, truncated, void = map(np.stack, list(zip(*moments.step, strict=True))[:4])
        flags = {"continues": ~(terminated | truncated | void), "valid": ~void}
        flags |= {"truncated": np.stack(moments.timed_out), "starts": np.stack(moments.starts)}
        signals = {COST: np.zeros(void.shape)}
        for time, given in enumerate(moments.signals):
            add_signals(signals, void.shape, time, given)
        flags, signals = ({key: own[key].repeat(self._seats, 1) for key in own} for own in (flags, signals))
        stack, seats = self._arrange(moments, flags)
        rest = {"reward": reward.reshape(length, -1), "valid_places": np.flatnonzero(flags["valid"])}
        columns: Any = agent.tensors(flags | rest)
        inputs, actions, log_probs, values, _ = zip(*moments.decision, strict=True)
        value, final = stack(values), torch.stack(moments.final_value)
        later = torch.where(columns["continues"][..., None], torch.cat([value[1:], last_value[None]]), final)
        own, *extra = torch.stack([value, later], 3).unbind(2)
        return Rollout(
            inputs=joined(inputs, stack),
            actions=joined(actions, stack),
            log_prob=stack(log_probs),
            value=own[..., 0].contiguous(),
            next_value=own[..., 1].contiguous(),
            first_state=None if first_state is None else first_state.clone(),
            signals=agent.tensors(signals),
            extra_values=dict(zip(self._value_heads, extra, strict=True)),
            seats=seats,
            **columns,
        )

    def _arrange(self, moments: Any, flags: Arrays) -> tuple[Stacker, SeatSteps | None]:
        """Gives what makes [time, game, ...] of the steps' decisions. A team also corrects the `flags`."""
        return lambda steps: (torch if isinstance(steps[0], Tensor) else steps[0]).stack(steps), None

    def _decide(self, observation: Tensors, memory: Tensors) -> Decision:
        output = self._agent.forward_step(observation, memory, learn=True, pack=self._pack)
        chosen = self._agent.choose(output.policy)
        log_prob = output.policy.log_prob(chosen)
        return Decision(output.inputs, chosen, log_prob, self._values(output), output.memory)

    def _judge(self, observation: Tensors, memory: Tensors) -> Tensor:
        """The values of states in which nothing is decided."""
        return self._values(self._agent.forward_step(observation, memory))

    def _values(self, output: PolicyOutput) -> Tensor:
        extra = [head.to_returns(head(output.features)) for head in self._value_heads.values()]
        return torch.stack([output.value, *extra], 1)

    def _act(self, observation: Arrays, memory: Tensors) -> tuple[Decision, Tensors, Arrays]:
        """Gives the decision, the memory after it, and the actions as the games take them."""
        decision = self._decide(self._agent.tensors(observation), memory)
        if not math.isfinite(decision.log_prob.sum().item()):  # before the game is given nonsense
            raise NotFinite("the policy's output is not finite; an observation or a weight is too large")
        after = self._agent.after(decision.memory, decision.actions)
        # A rollout would otherwise keep each step's dense frames beside its packed inputs.
        return decision._replace(memory={}), after, to_arrays(decision.actions)

    def _play(self) -> Moment:
        games, starts, final_value = self._games, self._games.starts, self._no_value
        decision, self._memory, actions = self._act(games.observation, self._fresh_memory())
        step = games.step(actions)
        if len(step.ended) and step.truncated.any():
            final = take(step.final_observation, step.truncated[step.ended])
            final_value = self._values_in(final, np.flatnonzero(step.truncated), self._memory)
        return Moment(starts, decision, step, final_value, games.timed_out, games.signals)

    def _values_in(self, observation: Arrays, games: np.ndarray, memory: Tensors) -> Tensor:
        """For all the seats of all the games. It is 0 but for the seats that act in these `games`."""
        rows = games[:, None] * self._seats + np.arange(self._seats)
        rows = rows[observation.get(ACTING, ...)].ravel()
        values = self._no_value.clone()
        values[rows] = self._judge(self._agent.tensors(acting_rows(observation)), take(memory, rows))
        return values

    def get_state(self) -> dict[str, Any]:
        return {"memory": self._memory}

    def set_state(self, state: dict[str, Any]) -> None:
        for key, tensor in state["memory"].items():
            if tensor.shape == self._memory[key].shape:
                self._memory[key] = tensor.to(self._agent.device)

    def _fresh_memory(self) -> Tensors:
        return self._agent.wiped(self._memory, self._games.starts.repeat(self._seats))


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
