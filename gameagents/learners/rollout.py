"""Collects experience with the current policy, and cuts it into minibatches."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gameagents.envs.batch import take
from gameagents.envs.stepper import Stepper
from gameagents.learners.base import NotFinite
from gameagents.policy.agent import CORE, PolicyAgent, to_arrays
from gameagents.policy.policy import Tensors


@dataclass(frozen=True)
class Rollout:
    """Tensors are [time, game, ...], in the convention of `returns`."""

    inputs: Tensors
    actions: Tensors
    log_prob: Tensor
    value: Tensor
    reward: Tensor
    next_value: Tensor
    goes_on: Tensor
    truncated: Tensor
    valid: Tensor
    """False for the places of steps that did not take place."""
    starts: Tensor
    first_state: Tensor | None


class Collector:
    def __init__(self, agent: PolicyAgent, games: Stepper) -> None:
        self._agent = agent
        self._games = games
        self._memory = agent.blank_memory(games.batch.size)

    @torch.no_grad()
    def collect(self, length: int) -> Rollout:
        agent, games = self._agent, self._games
        first_state = self._memory.get(CORE)
        inputs, actions, log_probs, values, starts, steps = [], [], [], [], [], []
        final_values = torch.zeros(length, games.batch.size, device=agent.device)
        for time in range(length):
            starts.append(games.starts)
            thought = agent.think(agent.tensors(games.observation), self._fresh_memory(), learn=True)
            chosen = agent.choose(thought.policy)
            log_prob = thought.policy.log_prob(chosen)
            # Checked before the game is given an action that may be nonsense.
            if not log_prob.sum().isfinite():
                raise NotFinite("the policy's output is not finite; an observation or a weight is too large")
            step = games.step(to_arrays(chosen))
            if step.truncated.any():
                rows = np.flatnonzero(step.truncated)
                final = agent.tensors(take(step.final_observation, step.truncated[step.ended]))
                final_values[time, rows] = agent.think(
                    final, {k: v[rows] for k, v in thought.memory.items()}
                ).value
            self._memory = thought.memory
            inputs.append(thought.inputs)
            actions.append(chosen)
            log_probs.append(log_prob)
            values.append(thought.value)
            steps.append(step)
        values.append(agent.think(agent.tensors(games.observation), self._fresh_memory()).value)

        def column(name: str) -> Tensor:
            return torch.from_numpy(np.stack([getattr(step, name) for step in steps])).to(agent.device)

        value, truncated, valid = torch.stack(values), column("truncated"), ~column("void")
        goes_on = valid & ~truncated & ~column("terminated")
        return Rollout(
            inputs=_stack(inputs),
            actions=_stack(actions),
            log_prob=torch.stack(log_probs),
            value=value[:-1],
            reward=column("reward").float(),
            next_value=torch.where(goes_on, value[1:], final_values),
            goes_on=goes_on,
            truncated=truncated,
            valid=valid,
            starts=torch.from_numpy(np.stack(starts)).to(agent.device),
            first_state=first_state,
        )

    def get_state(self) -> dict[str, Any]:
        return {"memory": self._memory}

    def set_state(self, state: dict[str, Any]) -> None:
        for key, tensor in state["memory"].items():
            if tensor.shape == self._memory[key].shape:
                self._memory[key] = tensor.to(self._agent.device)

    def _fresh_memory(self) -> Tensors:
        """The memory, wiped for the games that start an episode."""
        starts = np.flatnonzero(self._games.starts) if self._memory else ()
        if not len(starts):
            return self._memory
        rows = torch.from_numpy(starts).to(self._agent.device)
        return {key: tensor.index_fill(0, rows, 0) for key, tensor in self._memory.items()}


def _stack(steps: list[Tensors]) -> Tensors:
    return {key: torch.stack([step[key] for step in steps]) for key in steps[0]}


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
        columns = {**columns, "weight": rollout.valid.float()}
        flat = (
            {k: v.flatten(0, 1) for k, v in group.items()}
            for group in (rollout.inputs, rollout.actions, columns)
        )
        recurrent = rollout.first_state is not None
        return cls(*flat, rollout.starts if recurrent else None, rollout.first_state)  # type: ignore[call-arg,arg-type]

    def __len__(self) -> int:
        return len(self.columns["weight"])

    def split(self, parts: int, shuffle: bool) -> Iterator["Samples"]:
        """Nearly equal parts; fewer of them if there are not enough samples or sequences."""
        units = len(self) if self.starts is None else self.starts.shape[1]
        if min(parts, units) == 1:
            yield self
            return
        device = self.columns["weight"].device
        order = (torch.randperm(units) if shuffle else torch.arange(units)).to(device)
        for chosen in order.tensor_split(min(parts, units)):
            rows, starts, state = chosen, None, None
            if self.starts is not None and self.first_state is not None:
                rows = (torch.arange(len(self.starts), device=device)[:, None] * units + chosen).flatten()
                starts, state = self.starts[:, chosen], self.first_state[chosen]
            inputs, actions, columns = (
                {key: tensor.index_select(0, rows) for key, tensor in group.items()}
                for group in (self.inputs, self.actions, self.columns)
            )
            yield Samples(inputs, actions, columns, starts, state)
