"""The two networks of a hierarchy: the manager, which picks a skill, and the skills, which act."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import torch
from torch import Tensor, nn

from gameagents.config.sections import NetworkSettings
from gameagents.models.features import Features
from gameagents.models.heads import layer_on_vector
from gameagents.models.network import Network
from gameagents.policy.policy import Tensors
from gameagents.specs import ActionSpec, Categorical

SKILL, REMAINING = "hierarchy:skill", "hierarchy:remaining"
"""Inputs beside the game's, one number a row. The steps that remain of the period include this one."""


class _Conditioner(nn.Module):
    """Scales each feature of a vector by the conditions, and appends them. At first it scales by 1."""

    def __init__(self, size: int, conditions: int) -> None:
        super().__init__()
        self.gains = nn.Parameter(torch.zeros(conditions, size))

    def forward(self, vector: Tensor, conditions: Tensor) -> Tensor:
        return torch.cat([vector.addcmul(vector, conditions @ self.gains), conditions], 1)


class _Level(Network):
    """The conditions enter after the trunk and the core, so any model will do.

    The critic has its own gains for them, which can go on learning when the policy is frozen.
    """

    conditions: int

    def build_heads(self, sample: Features, settings: NetworkSettings) -> None:
        size = sample.vector.shape[1]
        self.conditioner = _Conditioner(size, self.conditions)
        self.value_conditioner = _Conditioner(size, self.conditions)
        super().build_heads(replace(sample, vector=torch.zeros(1, size + self.conditions)), settings)
        # Values that differed by skill and time from the start would drown small advantages.
        nn.init.zeros_(self.value_head.out.weight[:, -self.conditions :])

    def critic_parameters(self) -> Iterator[nn.Parameter]:
        if self.critic is not None:
            yield from super().critic_parameters()
            yield from self.value_conditioner.parameters()


class ManagerNetwork(_Level):
    """Sees the period that has just been drawn. Its one head is called `SKILL`."""

    conditions = 1

    def __init__(
        self, build_trunk: Callable[[], nn.Module], blank: Tensors, settings: NetworkSettings, skills: int
    ) -> None:
        super().__init__(build_trunk, blank, ActionSpec({SKILL: Categorical(skills)}), settings)

    def for_heads(
        self, features: Features, critic_vector: Tensor, inputs: Tensors
    ) -> tuple[Features, Tensor]:
        time = _time(inputs)
        return Features(self.conditioner(features.vector, time)), self.value_conditioner(critic_vector, time)


class SkillNetwork(_Level):
    """All the skills in one network, which is told the active one and the time remaining."""

    has_skill_baseline = True
    """Whether the critic is told them too."""

    def __init__(
        self,
        build_trunk: Callable[[], nn.Module],
        blank: Tensors,
        action_spec: ActionSpec,
        settings: NetworkSettings,
        skills: int,
    ) -> None:
        self._skills, self.conditions = skills, 1 + skills
        super().__init__(build_trunk, blank, action_spec, settings)

    @staticmethod
    def inputs_for(codes: Tensor) -> Tensors:
        """The further inputs for skills without an end. `codes` are [row, skills], such as one-hot rows."""
        return {SKILL: codes, REMAINING: torch.ones_like(codes[:, 0])}

    @staticmethod
    def codes_in(inputs: Tensors) -> Tensor:
        """The inverse of `inputs_for`."""
        return inputs[SKILL]

    def spread(self, deviation: float) -> None:
        """Give each skill a leaning of its own, in the heads whose last layer reads the vector."""
        for head in self.heads:
            if (layer := layer_on_vector(head)) is not None:
                nn.init.normal_(layer.weight[:, -self._skills :], std=deviation)

    def for_heads(
        self, features: Features, critic_vector: Tensor, inputs: Tensors
    ) -> tuple[Features, Tensor]:
        if (skill := inputs[SKILL]).ndim == 1:
            skill = skill[:, None] == torch.arange(self._skills, device=critic_vector.device)
        conditions = torch.cat([_time(inputs), skill.float()], 1)
        told = conditions if self.has_skill_baseline else torch.zeros_like(conditions)
        vector = self.conditioner(features.vector, conditions)
        return replace(features, vector=vector), self.value_conditioner(critic_vector, told)


def _time(inputs: Tensors) -> Tensor:
    """On a scale that does not depend on the period, so that skills can be reused with another."""
    return inputs[REMAINING].float().log()[:, None] / 2
