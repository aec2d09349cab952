"""The actor-critic network: any trunk, an optional recurrent core, and the heads."""

from collections import UserDict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from gameagents.config.sections import NetworkSettings
from gameagents.devices import constant
from gameagents.errors import InputError
from gameagents.models.features import Features
from gameagents.models.heads import ChoiceEmbeddings, ValueHead, build_head, can_shortlist, shortlisted_logits
from gameagents.models.layers import initialized
from gameagents.models.recurrent import RecurrentCore
from gameagents.policy.autoregressive import AutoregressivePolicy, Heads, Query
from gameagents.policy.distributions import Categorical, Distribution
from gameagents.policy.policy import Policy, Tensors, on_rows, usage_table
from gameagents.specs import ActionSpec


class NetworkOutput(NamedTuple):
    """What the network gives for some samples. Gradients flow through all of it."""

    policy: Policy
    value: Tensor
    """In the value head's own units."""
    state: Tensor | None
    features: Tensor
    """[sample, size]: what the heads read, after the trunk and any recurrent core."""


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
            with torch.autocast(_device_type(inputs), torch.bfloat16):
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
    """A trunk with any recurrent core, a head for each of the action's, and a value head."""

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
        blank = {name: blank[name] for name in self.entries}
        with torch.no_grad():
            self.actor = _Body(trunk, blank, settings)
            self.critic = _Body(build_trunk(), blank, settings) if settings.critic == "separate" else None
            sample, _ = self.actor(blank, torch.zeros(1, self.actor.state_size), None)
        self._trunk_size = self.actor.core.cell.input_size if self.actor.core else sample.vector.shape[1]
        self.state_size = self.actor.state_size * (2 if self.critic else 1)
        self.build_heads(sample, settings)
        self.usage = constant(usage_table(action_spec))

    def build_heads(self, sample: Features, settings: NetworkSettings) -> None:
        spec, size, trunk_size = self.action_spec, sample.vector.shape[1], self._trunk_size
        sees_choices = bool(settings.autoregressive)
        self.heads = nn.ModuleList(
            _PointerHead(name, trunk_size, size)
            if name in sample.pointers or name in sample.heads
            else build_head(name, spec, sample, settings, size > trunk_size or (sees_choices and index > 0))
            for index, name in enumerate(spec.heads)
        )
        self.owns_heads = not (sample.pointers or sample.heads or sample.logits)
        """Whether the trunk leaves all the heads' outputs to the network's own last layers."""
        self.feature_size: int = size
        self.value_head = ValueHead(size)
        self.choices = ChoiceEmbeddings(spec, sample) if sees_choices else None

    def pack(self, inputs: Tensors) -> Tensors:
        """The same inputs, with some in a compact form if the trunk has one. `forward` takes either."""
        trunk: Any = self.actor.trunk
        return inputs | trunk.pack(inputs) if hasattr(trunk, "pack") else inputs

    def for_heads(
        self, features: Features, critic_vector: Tensor, inputs: Tensors
    ) -> tuple[Features, Tensor]:
        """What the heads and the value head read. A subclass may widen both vectors at their ends."""
        return features, critic_vector

    def forward(
        self, inputs: Tensors, state: Tensor | None = None, starts: Tensor | None = None
    ) -> NetworkOutput:
        """`inputs` hold entries and masks, [time * game, ...]. `RecurrentCore` explains the rest."""
        features, value, state = self._read(inputs, state, starts)
        return NetworkOutput(self._policy(features, inputs), value, state, features.vector)

    def judge_actions(self, inputs: Tensors, rows: Tensor, actions: Tensors) -> tuple[Tensor, Tensor]:
        """The log-probability of each of `actions` in its row of `inputs`, and the value of each input.

        The trunk runs once, however many actions a row has. It is for networks without a recurrent core.
        """
        features, value, _ = self._read(inputs, None, None)
        [first, *later] = self.action_spec.heads
        if not later and isinstance(head := self._policy(features, inputs).head(first, {}), Categorical):
            return head.log_probs[rows, actions[first]], value
        if features.pointers or features.heads:  # which are bound to the batch that the trunk saw
            return self({key: own[rows] for key, own in inputs.items()}).policy.log_prob(actions), value
        repeated = Features(
            features.vector[rows], _OnRows(features.maps, rows), _OnRows(features.logits, rows)
        )
        masks = {key: inputs[key][rows] for key in self.action_spec.masks.values()}
        return self._policy(repeated, masks).log_prob(actions), value

    def _read(
        self, inputs: Tensors, state: Tensor | None, starts: Tensor | None
    ) -> tuple[Features, Tensor, Tensor | None]:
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
        return features, self.value_head(critic_vector), state

    def _policy(self, features: Features, masks: Tensors) -> Policy:
        spec, heads = self.action_spec, dict(zip(self.action_spec.heads, self.heads, strict=True))
        if self.choices is not None:
            return AutoregressivePolicy(spec, _Heads(spec, heads, self.choices, features), masks, self.usage)
        outputs = {name: partial(_head_output, head, features, name) for name, head in heads.items()}
        return Policy(spec, outputs, masks, self.usage, by_function=features.pointers)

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

    def forward(self, features: Features, earlier: Tensor | None) -> Tensor | Distribution:
        vector = features.vector
        if self.fold is not None:
            own, added = vector.split(self._sizes, 1)
            vector = own + self.fold(added)
        if self._name in features.heads:
            return features.heads[self._name](vector, None)
        return features.pointers[self._name](vector, earlier)


class _Heads(Heads):
    """The heads on one batch, as an `AutoregressivePolicy` asks for them."""

    def __init__(
        self, spec: ActionSpec, heads: dict[str, nn.Module], choices: ChoiceEmbeddings, features: Features
    ) -> None:
        self._heads, self._mix = heads, choices.mix
        self._choices, self._features = choices, features
        self.vector, self.by_function, self.seen = features.vector, features.pointers, choices.names
        self.shortlisted = [n for n in spec.masks if can_shortlist(heads[n]) and n not in features.logits]

    def first_context(self) -> Tensor:
        assert self._mix is not None
        return self._mix(self.vector)

    def embedded(self, name: str, choices: Tensor, rows: Tensor | None) -> Tensor:
        return self._choices(name, choices, _OnRows(self._features.maps, rows))

    def output(self, name: str, query: Query) -> Tensor | Distribution:
        whole, rows = self._features, query.rows
        if query.columns is not None:
            return shortlisted_logits(self._heads[name], query.vector, query.columns)
        own = {name: lambda vector, _: whole.heads[name](vector, rows)} if name in whole.heads else {}
        maps, logits = _OnRows(whole.maps, rows), _OnRows(whole.logits, rows)
        features = Features(query.vector, maps, logits, whole.pointers, own)
        return _head_output(self._heads[name], features, name, query.given)


class _OnRows(UserDict[str, Tensor]):
    """Takes the rows of only those tensors that are read."""

    def __init__(self, tensors: Mapping[str, Tensor], rows: Tensor | None) -> None:
        self.data, self._rows = tensors, rows  # type: ignore[assignment]

    def __getitem__(self, key: str) -> Tensor:
        return on_rows(self.data[key], self._rows)


def _head_output(
    head: nn.Module, features: Features, name: str, earlier: Tensor | None
) -> Tensor | Distribution:
    output = head(features, earlier)
    if isinstance(head, _PointerHead) or name not in features.logits:
        return output
    return output + features.logits[name]


def _device_type(inputs: Tensors) -> str:
    """Packed inputs are on the CPU."""
    return next((value.device.type for value in inputs.values() if isinstance(value, Tensor)), "cpu")
