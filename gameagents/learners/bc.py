"""Behaviour cloning: maximum likelihood of recorded actions."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Annotated, Any

import numpy as np
import torch
from torch import Tensor

from gameagents.agents.policy_agent import CORE, PolicyAgent
from gameagents.envs.batch import joined, take
from gameagents.learners.base import Advance, Algorithm, Context
from gameagents.learners.demonstrations import Demonstration, Demonstrations
from gameagents.learners.optimization import Optimizer, finite_means
from gameagents.learners.returns import generalized_advantages
from gameagents.learners.rollout import Samples
from gameagents.limits import Count, Fraction, NonNegative, Positive, Range
from gameagents.policy.policy import Tensors
from gameagents.schedules import Rate, rate_at

_LEAST_GAIN = 1e-3  # in held-out log-likelihood a step; less is no reason to go on


@dataclass
class BehaviourCloning(Algorithm):
    """Replays are read a few at a time, so their number does not affect memory.

    The critic learns the recorded returns, so that another learner can go on from the result.
    """

    context: Context
    _: KW_ONLY
    replays: str | Sequence[str] = ()
    held_out: Annotated[float, Range(0, 0.9)] = 0.1
    patience: Count = 3
    batch_size: Count = 128
    shuffle_steps: Count = 4096
    sequence_steps: Count = 32
    discount: Fraction = 0.99
    value_weight: NonNegative = 0.1
    optimizer: str | Callable[..., Any] = "adam"
    optimizer_options: Mapping[str, Any] = field(default_factory=dict)
    learning_rate: Rate = 2e-3
    max_grad_norm: Positive | None = 1.0

    def __post_init__(self) -> None:
        assert isinstance(self.context.agent, PolicyAgent)
        self._agent, self._network = self.context.agent, self.context.agent.network
        self._replays = Demonstrations(self.replays, self._agent, "bc.replays")
        order = torch.randperm(len(self._replays)).tolist()
        held = min(math.ceil(self.held_out * len(order)), len(order) - 1)
        self._held_out, self._training = order[:held], order[held:]
        weights = self._network.parameters()
        self._optimizer = Optimizer(weights, self.optimizer, self.optimizer_options, self.max_grad_norm, "bc")
        self._unread: list[int] = []
        self._epochs = self._epochs_without_gain = 0
        self._best_likelihood, self._best_weights = -math.inf, self._agent.weights()

    def advance(self, progress: float) -> Advance:
        if not self._unread:
            self._unread = [self._training[index] for index in torch.randperm(len(self._training))]
        samples, steps = self._read(self._unread, learn=True)
        self._network.value_head.adapt(samples.columns["return"][samples.columns["present"]])
        rate = rate_at(self.learning_rate, progress)
        measures: dict[str, list[Tensor]] = {"log_likelihood": [], "value_loss": [], "grad_norm": []}
        self._network.train()
        for batch in samples.split(math.ceil(len(samples) / self.batch_size), shuffle=True):
            log_likelihood, value_loss = self._totals(batch) / batch.columns["present"].sum().clamp(min=1)
            (self.value_weight * value_loss - log_likelihood).backward()
            for values, value in zip(
                measures.values(), (log_likelihood, value_loss, self._optimizer.step(rate)), strict=True
            ):
                values.append(value.detach())
        self._network.eval()
        metrics = finite_means(measures)
        if not self._unread:
            metrics |= self._end_epoch()
        finished = not self._unread and self._epochs_without_gain >= self.patience
        if finished:
            self._agent.load_weights(self._best_weights)
        return Advance(steps, (), {**metrics, "learning_rate": rate}, finished)

    def get_state(self) -> dict[str, Any]:
        own = {name: getattr(self, f"_{name}") for name in _SAVED}
        return {"names": self._replays.names, "optimizer": self._optimizer.get_state(), **own}

    def set_state(self, state: dict[str, Any]) -> None:
        self._replays.check_unchanged(state["names"])
        self._optimizer.set_state(state["optimizer"])
        for name in _SAVED:
            setattr(self, f"_{name}", state[name])

    def _totals(self, batch: Samples) -> Tensor:
        """The sums of the log-likelihood and of the critic's loss."""
        policy, value, *_ = self._network(batch.inputs, batch.first_state, batch.starts)
        log_likelihood = torch.where(batch.columns["weight"] > 0, policy.log_prob(batch.actions), 0.0)
        target = self._network.value_head.from_returns(batch.columns["return"])
        error = (value - target) * batch.columns["present"]
        return torch.stack([log_likelihood.sum(), error.square().sum() / 2])

    @torch.no_grad()
    def _end_epoch(self) -> dict[str, float]:
        """Without held-out replays, the training ones tell when learning has stopped."""
        self._epochs += 1
        unread, total, count = list(self._held_out or self._training), 0.0, 0.0
        while unread:
            samples, _ = self._read(unread, learn=False)
            for batch in samples.split(math.ceil(len(samples) / self.batch_size), shuffle=False):
                total += float(self._totals(batch)[0])
            count += float(samples.columns["weight"].sum())
        likelihood = total / max(count, 1)
        has_gained = likelihood > self._best_likelihood + _LEAST_GAIN
        self._epochs_without_gain = 0 if has_gained else self._epochs_without_gain + 1
        if likelihood > self._best_likelihood:
            self._best_likelihood = likelihood
            self._best_weights = {name: array.copy() for name, array in self._agent.weights().items()}
        return {"epochs": self._epochs, "held_out_log_likelihood": likelihood}

    @torch.no_grad()
    def _read(self, unread: list[int], learn: bool) -> tuple[Samples, int]:
        """Take replays off `unread` until there are enough steps to shuffle."""
        episodes: list[list[Tensors]] = []
        while unread and sum(len(columns["weight"]) for *_, columns in episodes) < self.shuffle_steps:
            episodes.append(self._episode(self._replays.read(unread.pop()), learn))
        inputs, actions, columns = (joined(each, torch.cat) for each in zip(*episodes, strict=True))
        steps = len(columns["weight"])
        if not self._network.state_size:
            return Samples(inputs, actions, columns), steps
        # The episodes, end to end, are cut into sequences that start from the states seen in reading.
        places = torch.arange(steps + -steps % self.sequence_steps, device=self._agent.device)
        places = places.view(-1, self.sequence_steps).T
        rows, real = places.flatten().clamp(max=steps - 1), places.flatten() < steps
        states = columns.pop(CORE)[places[0]]
        inputs, actions, columns = (take(group, rows) for group in (inputs, actions, columns))
        columns |= {key: columns[key] * real for key in ("weight", "present")}
        return Samples(inputs, actions, columns, columns.pop("start").view_as(places), states), steps

    def _episode(self, episode: Demonstration, learn: bool) -> list[Tensors]:
        agent, steps = self._agent, episode.steps
        actions = agent.tensors(steps.actions)
        inputs = joined(list(self._inputs(agent.tensors(steps.observation), actions, learn)), torch.cat)
        count = len(steps.reward)
        flags = {"present": np.ones(count, bool), "start": np.arange(count) == 0}
        columns = agent.tensors({"weight": 1.0 - steps.skipped, **flags})
        reward = torch.tensor(steps.reward, dtype=torch.float32, device=agent.device)[:, None]
        blank, continues = torch.zeros_like(reward), torch.ones_like(reward, dtype=torch.bool)
        next_value = blank.clone()
        if episode.ending != "terminated":
            next_value[-1] = agent.forward_step(agent.tensors(episode.final_observation), self._memory).value
        returns = generalized_advantages(reward, blank, next_value, continues, self.discount, 1.0)
        columns["return"] = returns[:, 0]
        if CORE in self._memory:
            columns[CORE] = inputs.pop(_STATE)
        return [inputs, actions, columns]

    def _inputs(self, observation: Tensors, actions: Tensors, learn: bool) -> Iterator[Tensors]:
        """What the network sees of an episode. Afterwards `_memory` is the agent's at its end."""
        agent = self._agent
        self._memory = agent.blank_memory(1)
        if not agent.has_memory:
            yield agent.perceive(observation, {}, learn)[0]
            return
        for time in range(len(next(iter(observation.values())))):
            seen, played = (take(group, slice(time, time + 1)) for group in (observation, actions))
            output = agent.forward_step(seen, self._memory, learn)
            yield output.inputs | ({_STATE: self._memory[CORE]} if CORE in self._memory else {})
            self._memory = agent.after(output.memory, played)


_STATE = "/state"  # no entry's name starts with a slash
_SAVED = [
    "held_out",
    "training",
    "unread",
    "epochs",
    "epochs_without_gain",
    "best_likelihood",
    "best_weights",
]
