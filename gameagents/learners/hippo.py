"""Hierarchical PPO: one PPO loss for the skills at every step, and one for the manager at its decisions."""

import copy
from dataclasses import dataclass, field, fields, replace
from typing import Annotated, Any

import torch
from torch import Tensor

from gameagents.agents.hierarchical import (
    DECIDES,
    MANAGER_LOG_PROB,
    MANAGER_STATE,
    MANAGER_VALUE,
    HierarchicalAgent,
    Level,
)
from gameagents.errors import InputError
from gameagents.learners.optimization import Optimizer
from gameagents.learners.ppo import PPO
from gameagents.learners.rollout import Rollout, Samples, places_of
from gameagents.limits import Fraction, Range
from gameagents.models.levels import SKILL
from gameagents.schedules import Rate

Period = Annotated[int, Range(1, 100_000)]


@dataclass(frozen=True, kw_only=True)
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
            next_value=torch.where(rollout.continues, following, rollout.next_value),
            valid=valid,
            valid_places=places_of(valid),
            first_state=notes[MANAGER_STATE][0] if MANAGER_STATE in notes else None,
        )
        return cls(**vars(decisions), took_place=rollout.valid)


@dataclass(kw_only=True)
class _ManagerPPO(PPO):
    """Learns from the rollouts that `HiPPO` collects. Its agent's `network` is the manager."""

    period_lambda: float
    mean_period: float

    def follow(self, rollout: Rollout, progress: float) -> dict[str, list[Tensor]]:
        """Update on the decisions in `rollout`, and give the measures."""
        self.progress, decisions = progress, _ManagerRollout.of(rollout)
        self._measures.clear()
        self._learn_if_any(decisions)
        return self._measures

    def advantages(self, rollout: Rollout) -> Tensor:
        """GAE over periods, taken step by step.

        With a lambda of 1 within a period, the values between two decisions cancel. What is left is the
        period's discounted reward, and the manager's next value. Only where the rollout, a time limit or
        a crash cuts a period does the skills' value stay in, for the rest of it.
        """
        assert isinstance(rollout, _ManagerRollout)
        period_ends = rollout.inputs[DECIDES].roll(-1, 0)
        carried = rollout.continues * torch.where(period_ends, self.period_lambda, 1.0)
        return super().advantages(replace(rollout, valid=rollout.took_place, continues=carried))

    def step(self) -> None:
        for optimizer in self._optimizers.values():
            optimizer.gradient.div_(self.mean_period)
        super().step()

    def samples(self, rollout: Rollout) -> Samples:
        samples = super().samples(rollout)
        # Learners that pool their gradients must all have as many minibatches, even if some are empty.
        return samples.without_void() if rollout.steps >= self.minibatches else samples


@dataclass(kw_only=True)
class HiPPO(PPO):
    """docs/hippo.md explains the settings. The first four shape the agent.

    The levels share no weights, so the gradient of their summed loss is taken one level at a time.
    """

    skills: Annotated[int, Range(2, 256)] = 6
    period: Period | tuple[Period, Period] = (5, 15)
    skill_baseline: bool = True
    initial_spread: Annotated[float, Range(0, 10)] = 1.0
    freeze: Level | None = None
    manager_gae_lambda: Fraction = 0.5
    manager_entropy_weight: Rate | None = None
    compiled: bool = field(default=False, init=False)

    controls_several_seats = False

    def __post_init__(self) -> None:
        assert isinstance(self.context.agent, HierarchicalAgent)
        self._hierarchy = self.context.agent
        self._hierarchy.take_settings(self.context.config)
        self._freeze()
        super().__post_init__()
        self._manager = self._build_manager() if self._hierarchy.learns("manager") else None

    def learn(self, rollout: Rollout) -> None:
        """Frozen skills take part too, as their critic must follow the manager."""
        super().learn(rollout)
        if self._manager is not None:
            measures = self._manager.follow(rollout, self.progress)
            self._measures |= {f"manager_{name}": values for name, values in measures.items()}

    def get_state(self) -> dict[str, Any]:
        optimizers = self._manager_optimizers()
        return super().get_state() | {name: optimizer.get_state() for name, optimizer in optimizers.items()}

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        for name, optimizer in self._manager_optimizers().items():
            optimizer.set_state(state[name])

    def close(self) -> None:
        self._hierarchy.take_settings(self._hierarchy.first_config)

    def _freeze(self) -> None:
        agent = self._hierarchy
        agent.freeze_level(self.freeze)
        if not (agent.learns("manager") or agent.learns("skills")):
            raise InputError(
                f"{self.context.config.learner.name}.freeze: start.freeze holds the other level. "
                "The manager or the skills can be frozen, but not both."
            )
        if not any(weight.requires_grad for weight in agent.network.parameters()):
            raise InputError(
                "start.part: the skills' critic must go on learning, as the manager's returns end in its "
                "values. To freeze the skills, choose the part 'skills'."
            )

    def _build_manager(self) -> _ManagerPPO:
        settings = {item.name: getattr(self, item.name) for item in fields(PPO) if item.kw_only}
        settings |= {"returns": "gae", "n_steps": None, "gae_lambda": 1.0}
        if self.manager_entropy_weight is not None:
            settings["entropy_weight"] = self.manager_entropy_weight
        view = copy.copy(self._hierarchy)
        view.network = view.manager
        settings |= {"period_lambda": self.manager_gae_lambda, "mean_period": view.mean_period}
        return _ManagerPPO(replace(self.context, agent=view), **settings)

    def _manager_optimizers(self) -> dict[str, Optimizer]:
        optimizers = {} if self._manager is None else self._manager._optimizers
        return {f"manager_{prefix}optimizer": optimizer for prefix, optimizer in optimizers.items()}
