"""Collects experience with the current policy."""

import math
from collections.abc import Callable, Mapping, Sequence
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
from gameagents.learners.rollout import Rollout, SeatSteps
from gameagents.models.heads import ValueHead
from gameagents.policy.policy import Tensors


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
        return self._memory and self._agent.wiped(self._memory, self._games.starts.repeat(self._seats))
