"""The agent that plays by a neural policy."""

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from gameagents.agents.base import Agent, Prefix
from gameagents.agents.players import Assessment, Player
from gameagents.components import resolve
from gameagents.config.resolution import Config
from gameagents.config.sections import NetworkSettings
from gameagents.envs.batch import blank_observations
from gameagents.envs.interface import Arrays, Interface
from gameagents.errors import InputError, RunError
from gameagents.models.network import Network, NetworkOutput
from gameagents.models.weight_limit import MAX_WEIGHTS, at_most_weights
from gameagents.policy.actions import ActionEncoder
from gameagents.policy.distributions import Categorical
from gameagents.policy.policy import EmptyMask, Policy, Tensors
from gameagents.policy.preprocessing import Preprocessor
from gameagents.specs import ActionSpec, ObservationSpec

CORE = "core"
"""The key of the recurrent state in an agent's memory."""
LAST_ACTION = "last_action"
"""The key of the previous step's action in an agent's memory."""
_LAST_ACTION_ENTRY = "agent:last_action"


class PolicyOutput(NamedTuple):
    """What an agent makes of one observation in each of some games."""

    inputs: Tensors
    """What the network saw: the preprocessed entries that it uses, and the masks."""
    policy: Policy
    value: Tensor
    """In the game's own units."""
    memory: Tensors
    features: Tensor


def _network_settings(config: Config) -> NetworkSettings:
    """A model may have its own defaults for those that are None."""
    settings = config.section("network")
    defaults = getattr(resolve(config.model.build), "network_settings", {})
    return replace(settings, **{key: defaults[key] for key in defaults if getattr(settings, key) is None})


def _build_trunk(config: Config, observation_spec: ObservationSpec, action_spec: ActionSpec) -> nn.Module:
    model = config.model
    trunk: Any = resolve(model.build)(observation_spec, action_spec, **config.settings(model.name))
    if not isinstance(trunk, nn.Module):
        raise InputError(
            f"run.model: {model.name} is not a torch module, so {config.learner.name} cannot train it"
        )
    if not hasattr(trunk, "entries"):
        trunk.entries = list(observation_spec)  # type: ignore[assignment]
    return trunk


class PolicyAgent(Agent):
    """The agent of the neural learners: preprocessing, and a `network` with a policy and a critic."""

    def __init__(self, interface: Interface, config: Config) -> None:
        super().__init__(interface, config)
        self.device = torch.device("cpu")
        self.adapts = True
        with config.located():
            self.preprocessor = Preprocessor(interface.observation, config.section("preprocess"))
            self.network_settings = _network_settings(config)
            self.observation_spec = dict(self.preprocessor.spec)
            """What the model is built for."""
            sees_last_action = self.network_settings.last_action
            self._action_encoder = ActionEncoder(interface.action) if sees_last_action else None
            frames = {key: torch.zeros(1, *shape) for key, shape in self.preprocessor.memory_shapes().items()}
            blank, _ = self.preprocessor(self.tensors(blank_observations(interface, 1)), frames)
            if self._action_encoder is not None:
                self.observation_spec[_LAST_ACTION_ENTRY] = self._action_encoder.entry
                blank[_LAST_ACTION_ENTRY] = torch.zeros(1, self._action_encoder.entry.size)
            build_trunk = partial(_build_trunk, config, self.observation_spec, interface.action)
            too_large = f"run.model: a model may have {MAX_WEIGHTS:,} weights. Make its layers smaller."
            with at_most_weights(MAX_WEIGHTS, too_large):
                networks = self.build_networks(build_trunk, blank)
        self.network: Network = networks["network"]
        self.modules = nn.ModuleDict({"preprocessor": self.preprocessor, **networks}).eval()
        read = dict.fromkeys([*self.network.entries, *interface.mask_shapes])
        self.input_keys = [key for key in read if key != _LAST_ACTION_ENTRY]
        """Those of the game's observation that the network reads."""
        self._preprocesses = bool(self.preprocessor.transforms)
        self.has_memory = bool(self.blank_memory(0))

    def build_networks(self, build_trunk: Callable[[], nn.Module], blank: Tensors) -> dict[str, Any]:
        """Hook: modules by the prefix of their weights. "network" is the `Network` that acts."""
        return {"network": Network(build_trunk, blank, self.interface.action, self.network_settings)}

    def player(self, games: int, greedy: bool = False) -> "PolicyPlayer":
        return PolicyPlayer(self, games, greedy)

    def weights(self) -> Arrays:
        return {name: tensor.cpu().numpy() for name, tensor in self.modules.state_dict().items()}

    def load_weights(self, weights: Arrays) -> None:
        self.modules.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})

    def parts(self) -> dict[str, Prefix]:
        prefixes = {"trunk": "actor.trunk", "core": "actor.core", "heads": "heads", "value": "value_head"}
        parts = {name: f"network.{prefix}." for name, prefix in (prefixes | {"critic": "critic"}).items()}
        return {**parts, "heads": (parts["heads"], "network.choices."), "preprocess": "preprocessor."}

    def freeze(self, names: Collection[str]) -> None:
        for name, parameter in self.modules.named_parameters():
            parameter.requires_grad_(name not in names)
        self.adapts = not any(name.startswith("preprocessor.") for name in names)

    def to(self, device: torch.device, precision: str = "fp32") -> None:
        self.network.set_precision(precision)
        self.modules.to(device)
        if self._action_encoder is not None:
            self._action_encoder.to(device)
        self.device = device

    def blank_memory(self, games: int) -> Tensors:
        shapes = self.preprocessor.memory_shapes()
        if self.network.state_size:
            shapes[CORE] = (self.network.state_size,)
        if self._action_encoder is not None:
            shapes[LAST_ACTION] = self._action_encoder.entry.shape
        return {key: torch.zeros(games, *shape, device=self.device) for key, shape in shapes.items()}

    def wiped(self, memory: Tensors, starts: np.ndarray) -> Tensors:
        """The memory, blank for the games that start an episode."""
        if not (memory and starts.any()):
            return memory
        rows = torch.from_numpy(np.flatnonzero(starts)).to(self.device)
        return {key: tensor.index_fill(0, rows, 0) for key, tensor in memory.items()}

    def after(self, memory: Tensors, actions: Tensors) -> Tensors:
        """The memory once `actions` have been played."""
        if self._action_encoder is None:
            return memory
        return {**memory, LAST_ACTION: self._action_encoder(actions)}

    def recalled(self, memory: Tensors) -> Tensors:
        """The inputs that come from the memory alone."""
        return {} if self._action_encoder is None else {_LAST_ACTION_ENTRY: memory[LAST_ACTION]}

    def tensors(self, arrays: Arrays) -> Tensors:
        """The arrays on the agent's device."""
        tensors = {
            key: torch.from_numpy(array.astype(np.float32, copy=False) if array.dtype.kind == "f" else array)
            for key, array in arrays.items()
        }
        if self.device.type == "cpu":
            return tensors
        return {key: each.pin_memory().to(self.device, non_blocking=True) for key, each in tensors.items()}

    def perceive(
        self, observation: Tensors, memory: Tensors, learn: bool = False, pack: bool = False
    ) -> tuple[Tensors, Tensors]:
        """Give the network's inputs, and the memory after them. Only `learn` lets the preprocessing adapt.

        With `pack`, inputs may be in a compact form that only the model reads.
        """
        if self._preprocesses:
            observation, memory = self.preprocessor(observation, memory, learn and self.adapts)
        inputs = {key: observation[key] for key in self.input_keys} | self.recalled(memory)
        return self.network.pack(inputs) if pack else inputs, memory

    def forward_step(
        self,
        observation: Tensors,
        memory: Tensors,
        learn: bool = False,
        greedy: bool = False,
        pack: bool = False,
    ) -> PolicyOutput:
        """Take one step in each of a batch of games. `greedy` is for agents that make choices on the way."""
        inputs, memory = self.perceive(observation, memory, learn, pack)
        inputs, memory = self.complete_inputs(inputs, memory, greedy)
        output = self.network(inputs, memory.get(CORE))
        if output.state is not None:
            memory = {**memory, CORE: output.state}
        value = self.network.value_head.to_returns(self._value(output))
        return PolicyOutput(inputs, output.policy, value, memory, output.features)

    def complete_inputs(self, inputs: Tensors, memory: Tensors, greedy: bool) -> tuple[Tensors, Tensors]:
        """Hook: add the inputs that the agent chooses itself, and give the memory after that."""
        return inputs, memory

    def _value(self, output: NetworkOutput) -> Tensor:
        return output.value

    def choose(self, policy: Policy, greedy: bool = False) -> Tensors:
        try:
            return policy.choose(greedy)
        except EmptyMask as error:
            raise RunError(f"game {self.game!r}: {error}, although the episode goes on") from None


class PolicyPlayer(Player):
    """Plays by a `PolicyAgent`. `memory` has a row for each game, and `latest` is the last `act`'s output."""

    def __init__(self, agent: PolicyAgent, games: int, greedy: bool) -> None:
        self.agent = agent
        self.memory = agent.blank_memory(games)
        self._greedy = greedy

    @torch.no_grad()
    def forward_step(self, games: np.ndarray, observation: Arrays) -> PolicyOutput:
        memory = {key: tensor[games] for key, tensor in self.memory.items()}
        output = self.agent.forward_step(self.agent.tensors(observation), memory, greedy=self._greedy)
        for key, tensor in self.memory.items():
            tensor[games] = output.memory[key].to(tensor.dtype)
        return output

    @torch.no_grad()
    def act(self, games: np.ndarray, observation: Arrays) -> Arrays:
        self.latest, self._games = self.forward_step(games, observation), games
        actions = self.agent.choose(self.latest.policy, self._greedy)
        self._remember(actions)
        return to_arrays(actions)

    def _remember(self, actions: Tensors) -> None:
        for key, tensor in self.agent.after({}, actions).items():
            self.memory[key][self._games] = tensor

    @torch.no_grad()
    def assess(self, actions: Arrays) -> Assessment:
        policy, given = self.latest.policy, self.agent.tensors(actions)
        self._remember(given)
        heads = {name: policy.head(name, given) for name in policy.spec.heads}
        best = {name: head.mode() for name, head in heads.items()}
        chances = {name: head.probs for name, head in heads.items() if isinstance(head, Categorical)}
        log_probs, value = policy.head_log_probs(given), self.latest.value.cpu().numpy()
        return Assessment(to_arrays(log_probs), to_arrays(best), to_arrays(chances), value)

    def reset(self, games: np.ndarray) -> None:
        for tensor in self.memory.values():
            tensor[games] = 0

    def get_state(self) -> dict[str, Any]:
        return dict(self.memory)

    def set_state(self, state: dict[str, Any]) -> None:
        for key, tensor in self.memory.items():
            tensor.copy_(state[key])


def to_arrays(tensors: Tensors) -> Arrays:
    return {key: tensor.cpu().numpy() for key, tensor in tensors.items()}
