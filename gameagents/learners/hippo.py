"""Hierarchical PPO: one PPO loss for the skills at every step, and one for the manager at its decisions."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field, fields, replace
from typing import Annotated

import torch
from torch import Tensor, nn

from gameagents.errors import InputError
from gameagents.learners.ppo import PPO
from gameagents.learners.rollout import Rollout, Samples
from gameagents.limits import Fraction, Range
from gameagents.models.levels import SKILL
from gameagents.policy.hierarchy import (
    DECIDES,
    MANAGER_LOG_PROB,
    MANAGER_STATE,
    MANAGER_VALUE,
    HierarchicalAgent,
    Level,
)
from gameagents.policy.policy import Tensors
from gameagents.training.schedules import Rate

Period = Annotated[int, Range(1, 100_000)]


@dataclass(frozen=True)
class _ManagerRollout(Rollout):
    """Only decisions are `valid`. Between them, `value` is that of the skills' critic."""

    took_place: Tensor

    @classmethod
    def of(cls, rollout: Rollout) -> "_ManagerRollout":
        notes = rollout.inputs
        value = torch.where(notes[DECIDES], notes[MANAGER_VALUE], rollout.value)
        following = torch.cat([value[1:], rollout.next_value[-1:]])
        valid = notes[DECIDES] & rollout.valid
        decisions = replace(
            rollout,
            actions={SKILL: notes[SKILL]},
            log_prob=notes[MANAGER_LOG_PROB],
            value=value,
            next_value=torch.where(rollout.goes_on, following, rollout.next_value),
            valid=valid,
            valid_places=valid.flatten().nonzero().squeeze(1),
            first_state=notes[MANAGER_STATE][0] if MANAGER_STATE in notes else None,
        )
        return cls(**vars(decisions), took_place=rollout.valid)


@dataclass(kw_only=True)
class _ManagerPPO(PPO):
    """The manager's targets and gradient. `HiPPO` collects for it, and steps its weights."""

    period_lambda: float

    def __post_init__(self) -> None:
        super().__post_init__()
        assert isinstance(self.agent, HierarchicalAgent)
        self.network, self._mean_period = self.agent.manager, self.agent.mean_period

    def weight_groups(self) -> dict[str, list[nn.Parameter]]:
        return {}

    def advantages(self, rollout: Rollout) -> Tensor:
        """GAE over periods, taken step by step.

        With a lambda of 1 within a period, the values between two decisions cancel. What is left is the
        period's discounted reward, and the manager's next value. Only where the rollout, a time limit or
        a crash cuts a period does the skills' value stay in, for the rest of it.
        """
        assert isinstance(rollout, _ManagerRollout)
        period_ends = rollout.inputs[DECIDES].roll(-1, 0)
        carried = rollout.goes_on * torch.where(period_ends, self.period_lambda, 1.0)
        return super().advantages(replace(rollout, valid=rollout.took_place, goes_on=carried))

    def backward(self, samples: Samples) -> Tensors:
        means = super().backward(samples)
        # No other loss reaches these weights, so this divides the manager's alone.
        for weight in self.network.parameters():
            if weight.grad is not None:
                weight.grad /= self._mean_period
        return means

    def pop_measures(self) -> dict[str, list[Tensor]]:
        measures = {f"manager_{name}": values for name, values in self._measures.items()}
        self._measures.clear()
        return measures


@dataclass(frozen=True, kw_only=True)
class _BothLevels(Samples):
    """The skills' samples. Each minibatch of them takes along its share of the manager's."""

    decisions: Samples | None

    def split(self, parts: int, shuffle: bool) -> Iterator[Samples]:
        shares = () if self.decisions is None else self.decisions.split(parts, shuffle)
        for steps, decisions in itertools.zip_longest(self.steps().split(parts, shuffle), shares):
            yield _BothLevels(**vars(steps), decisions=decisions)

    def steps(self) -> Samples:
        return Samples(self.inputs, self.actions, self.columns, self.starts, self.first_state)


@dataclass(kw_only=True)
class HiPPO(PPO):
    """docs/hippo.md explains the settings. The agent reads the first four."""

    skills: Annotated[int, Range(2, 256)] = 6
    period: Period | tuple[Period, Period] = (5, 15)
    skill_baseline: bool = True
    initial_spread: Annotated[float, Range(0, 10)] = 1.0
    freeze: Level | None = None
    manager_gae_lambda: Fraction = 0.5
    manager_entropy_weight: Rate | None = None
    compiled: bool = field(default=False, init=False)

    def __post_init__(self) -> None:
        agent = self.context.agent
        assert isinstance(agent, HierarchicalAgent)
        agent.freeze_level(self.freeze)
        if not (agent.learns("manager") or agent.learns("skills")):
            raise InputError(
                f"{self.context.config.learner.name}.freeze: start.freeze holds the other level. "
                "The manager or the skills can be frozen, but not both."
            )
        if not agent.network.value_head.out.weight.requires_grad and not agent.learns("skills"):
            raise InputError(
                "start.part: the skills' critic must go on learning, as the manager's returns end in its "
                "values. To freeze the skills, choose the part 'skills'."
            )
        self._manager_network, self._manager_learns = agent.manager, agent.learns("manager")
        super().__post_init__()
        settings = {item.name: getattr(self, item.name) for item in fields(PPO) if item.kw_only}
        settings |= {"returns": "gae", "n_steps": None, "gae_lambda": 1.0}
        if self.manager_entropy_weight is not None:
            settings["entropy_weight"] = self.manager_entropy_weight
        self._manager = _ManagerPPO(self.context, **settings, period_lambda=self.manager_gae_lambda)

    def weight_groups(self) -> dict[str, list[nn.Parameter]]:
        groups, critic = super().weight_groups(), set(self._manager_network.critic_parameters())
        for weight in self._manager_network.parameters():
            if weight.requires_grad:
                groups["critic_" if weight in critic else ""].append(weight)
        return groups

    def learn(self, rollout: Rollout) -> None:
        self._manager.progress = self.progress
        self._manager.network.train()
        super().learn(rollout)
        self._manager.network.eval()
        self._measures |= self._manager.pop_measures()

    def backward(self, samples: Samples) -> Tensors:
        assert isinstance(samples, _BothLevels)
        means = super().backward(samples.steps())
        if samples.decisions is not None:
            means["kl"] = torch.maximum(means["kl"], self._manager.backward(samples.decisions)["kl"])
        return means

    def _samples(self, rollout: Rollout) -> Samples:
        periods, decisions = _ManagerRollout.of(rollout), None
        if self._manager_learns and periods.steps:
            decisions = self._manager._samples(periods).without_void()
        return _BothLevels(**vars(super()._samples(rollout)), decisions=decisions)
