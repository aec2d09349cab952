"""The actor-critic network: any trunk, an optional recurrent core, and the heads."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn

from gameagents.config.sections import NetworkSettings
from gameagents.errors import InputError
from gameagents.models.features import Features
from gameagents.models.heads import ValueHead, build_head
from gameagents.models.layers import initialized
from gameagents.models.recurrent import RecurrentCore
from gameagents.policy.distributions import Distribution
from gameagents.policy.policy import Policy, Tensors, usage_table
from gameagents.specs import ActionSpec


class Output(NamedTuple):
    policy: Policy
    value: Tensor
    """In the value head's own units."""
    state: Tensor | None


class _Body(nn.Module):
    """A trunk with its core."""

    def __init__(self, trunk: nn.Module, blank: Tensors, settings: NetworkSettings) -> None:
        super().__init__()
        self.trunk = trunk.eval()
        self.bf16 = False
        self.core: RecurrentCore | None = None
        if settings.core:
            size = self(blank, None, None)[0].vector.shape[1]
            self.core = RecurrentCore(settings.core, size, settings.core_size)
        self.state_size = self.core.state_size if self.core else 0

    def forward(
        self, inputs: Tensors, state: Tensor | None, starts: Tensor | None
    ) -> tuple[Features, Tensor | None]:
        if self.bf16:
            with torch.autocast(next(iter(inputs.values())).device.type, torch.bfloat16):
                features = self.trunk(inputs)
        else:
            features = self.trunk(inputs)
        if isinstance(features, Tensor):
            features = Features(features)
        if not isinstance(features, Features) or features.vector.ndim != 2:
            raise InputError("run.model: a model must give a [batch, size] tensor, or Features with one")
        if features.vector.dtype != torch.float32:
            features = replace(features, vector=features.vector.float())
        if self.core is None:
            return features, None
        vector, state = self.core(features.vector, state, starts)
        return replace(features, vector=vector), state


class Network(nn.Module):
    usage: Tensor

    def __init__(
        self,
        build_trunk: Callable[[], nn.Module],
        blank: Tensors,
        action_spec: ActionSpec,
        settings: NetworkSettings,
    ) -> None:
        """`blank` is a batch of one observation, from which the sizes of the features are found."""
        super().__init__()
        self.action_spec = action_spec
        trunk = build_trunk()
        # A trunk that reads only some entries lists them, and rollouts then store no others.
        self.entries: list[str] = list(getattr(trunk, "entries", blank))
        with torch.no_grad():
            self.actor = _Body(trunk, blank, settings)
            self.critic = _Body(build_trunk(), blank, settings) if settings.critic == "separate" else None
            sample, _ = self.actor(blank, torch.zeros(1, self.actor.state_size), None)
        self._trunk_size = self.actor.core.cell.input_size if self.actor.core else sample.vector.shape[1]
        self.state_size = self.actor.state_size * (2 if self.critic else 1)
        self.build_heads(sample, settings)
        self.register_buffer("usage", usage_table(action_spec), persistent=False)

    def build_heads(self, sample: Features, settings: NetworkSettings) -> None:
        spec, size, trunk_size = self.action_spec, sample.vector.shape[1], self._trunk_size
        self.heads = nn.ModuleList(
            _PointerHead(name, trunk_size, size)
            if name in sample.pointers
            else build_head(name, spec, sample, settings, widened=size > trunk_size)
            for name in spec.heads
        )
        self.value_head = ValueHead(size)

    def for_heads(
        self, features: Features, critic_vector: Tensor, inputs: Tensors
    ) -> tuple[Features, Tensor]:
        """What the heads and the value head read. A subclass may widen both vectors at their ends."""
        return features, critic_vector

    def forward(self, inputs: Tensors, state: Tensor | None = None, starts: Tensor | None = None) -> Output:
        """`inputs` hold entries and masks, [time * game, ...]. `RecurrentCore` explains the rest."""
        entries = {name: inputs[name] for name in self.entries}
        if self.critic is None:
            features, state = self.actor(entries, state, starts)
            critic_features = features
        else:
            actor_state, critic_state = (None, None) if state is None else state.chunk(2, 1)
            features, actor_state = self.actor(entries, actor_state, starts)
            critic_features, critic_state = self.critic(entries, critic_state, starts)
            state = None if state is None else torch.cat([actor_state, critic_state], 1)
        features, critic_vector = self.for_heads(features, critic_features.vector, inputs)
        outputs = {
            name: partial(_head_output, head, features, name)
            for name, head in zip(self.action_spec.heads, self.heads, strict=True)
        }
        policy = Policy(self.action_spec, outputs, inputs, self.usage, by_function=features.pointers)
        return Output(policy, self.value_head(critic_vector), state)

    def set_precision(self, precision: str) -> None:
        """With "bf16" the trunks multiply in it. Weights, heads and losses stay in fp32."""
        for body in filter(None, (self.actor, self.critic)):
            body.bf16 = precision == "bf16"

    def critic_parameters(self) -> Iterator[nn.Parameter]:
        """Those that only a separate critic has."""
        if self.critic is not None:
            yield from self.critic.parameters()
            yield from self.value_head.parameters()


class _PointerHead(nn.Module):
    """A trunk's pointer reads a vector of the trunk's size, so what was added since is folded into that."""

    def __init__(self, name: str, trunk_size: int, size: int) -> None:
        super().__init__()
        self._name, self._sizes = name, [trunk_size, size - trunk_size]
        self.fold = initialized(nn.Linear(size - trunk_size, trunk_size), 1.0) if size > trunk_size else None

    def forward(self, features: Features, earlier: Tensor | None) -> Distribution:
        vector = features.vector
        if self.fold is not None:
            own, added = vector.split(self._sizes, 1)
            vector = own + self.fold(added)
        return features.pointers[self._name](vector, earlier)


def _head_output(
    head: nn.Module, features: Features, name: str, earlier: Tensor | None
) -> Tensor | Distribution:
    output = head(features, earlier)
    if name in features.pointers or name not in features.logits:
        return output
    return output + features.logits[name]
