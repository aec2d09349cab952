"""The agent that plays by a neural policy."""

from collections.abc import Callable, Collection
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from gameagents.agents import Agent, Assessment, Player, Prefix
from gameagents.components import resolve
from gameagents.config.resolution import Config
from gameagents.envs.batch import blank_observations
from gameagents.envs.interface import Arrays, Interface
from gameagents.errors import InputError, RunError
from gameagents.models.network import Network
from gameagents.policy.distributions import Categorical
from gameagents.policy.policy import EmptyMask, Policy, Tensors
from gameagents.policy.preprocessing import Preprocessor

CORE = "core"
"""The key of the recurrent state in an agent's memory."""


class Thought(NamedTuple):
    inputs: Tensors
    """What the network saw: the preprocessed entries that it uses, and the masks."""
    policy: Policy
    value: Tensor
    """In the game's own units."""
    memory: Tensors


def _build_trunk(config: Config, /, *specs: Any, **settings: Any) -> nn.Module:
    trunk = resolve(config.model.build)(*specs, **settings)
    if not isinstance(trunk, nn.Module):
        raise InputError(
            f"run.model: {config.model.name} is not a torch module, so {config.learner.name} cannot train it"
        )
    return trunk


class PolicyAgent(Agent):
    def __init__(self, interface: Interface, config: Config) -> None:
        super().__init__(interface, config)
        self.device = torch.device("cpu")
        self.adapts = True
        with config.located():
            self.preprocessor = Preprocessor(interface.observation, config.section("preprocess"))
            spec, settings = self.preprocessor.spec, config.settings(config.model.name)
            frames = {key: torch.zeros(1, *shape) for key, shape in self.preprocessor.memory_shapes().items()}
            blank, _ = self.preprocessor(self.tensors(blank_observations(interface, 1)), frames)
            build_trunk = partial(_build_trunk, config, spec, interface.action, **settings)
            blank = {name: blank[name] for name in spec}
            networks = self.build_networks(build_trunk, blank)
        self.network = networks["network"]
        self.modules = nn.ModuleDict({"preprocessor": self.preprocessor, **networks}).eval()
        self.input_keys = [*self.network.entries, *interface.mask_shapes]
        self._preprocesses = bool(self.preprocessor.transforms)
        self.has_memory = bool(self.blank_memory(0))

    def build_networks(self, build_trunk: Callable[[], nn.Module], blank: Tensors) -> dict[str, Network]:
        """By the prefix of their weights. "network" is the one that chooses the actions."""
        return {"network": Network(build_trunk, blank, self.interface.action, self.config.section("network"))}

    def player(self, games: int, greedy: bool = False) -> "PolicyPlayer":
        return PolicyPlayer(self, games, greedy)

    def weights(self) -> Arrays:
        return {name: tensor.cpu().numpy() for name, tensor in self.modules.state_dict().items()}

    def load_weights(self, weights: Arrays) -> None:
        self.modules.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})

    def parts(self) -> dict[str, Prefix]:
        prefixes = {"trunk": "actor.trunk", "core": "actor.core", "heads": "heads", "value": "value_head"}
        parts = {name: f"network.{prefix}." for name, prefix in (prefixes | {"critic": "critic"}).items()}
        return {**parts, "preprocess": "preprocessor."}

    def freeze(self, names: Collection[str]) -> None:
        for name, parameter in self.modules.named_parameters():
            parameter.requires_grad_(name not in names)
        self.adapts = not any(name.startswith("preprocessor.") for name in names)

    def to(self, device: torch.device, precision: str = "fp32") -> None:
        self.network.set_precision(precision)
        self.modules.to(device)
        self.device = device

    def blank_memory(self, games: int) -> Tensors:
        shapes = self.preprocessor.memory_shapes()
        if self.network.state_size:
            shapes[CORE] = (self.network.state_size,)
        return {key: torch.zeros(games, *shape, device=self.device) for key, shape in shapes.items()}

    def wiped(self, memory: Tensors, starts: np.ndarray) -> Tensors:
        """The memory, blank for the games that start an episode."""
        if not (memory and starts.any()):
            return memory
        rows = torch.from_numpy(np.flatnonzero(starts)).to(self.device)
        return {key: tensor.index_fill(0, rows, 0) for key, tensor in memory.items()}

    def tensors(self, arrays: Arrays) -> Tensors:
        tensors = {
            key: torch.from_numpy(array.astype(np.float32, copy=False) if array.dtype.kind == "f" else array)
            for key, array in arrays.items()
        }
        if self.device.type == "cpu":
            return tensors
        return {
            key: tensor.pin_memory().to(self.device, non_blocking=True) for key, tensor in tensors.items()
        }

    def perceive(self, observation: Tensors, memory: Tensors, learn: bool = False) -> tuple[Tensors, Tensors]:
        """Give the network's inputs, and the memory after them. Only `learn` lets the preprocessing adapt."""
        if self._preprocesses:
            observation, memory = self.preprocessor(observation, memory, learn and self.adapts)
        return {key: observation[key] for key in self.input_keys}, memory

    def think(
        self, observation: Tensors, memory: Tensors, learn: bool = False, greedy: bool = False
    ) -> Thought:
        """Take one step in each of a batch of games. `greedy` is for agents that make choices on the way."""
        inputs, memory = self.perceive(observation, memory, learn)
        policy, value, state = self.network(inputs, memory.get(CORE))
        if state is not None:
            memory = {**memory, CORE: state}
        return Thought(inputs, policy, self.network.value_head.to_returns(value), memory)

    def choose(self, policy: Policy, greedy: bool = False) -> Tensors:
        try:
            return policy.choose(greedy)
        except EmptyMask as error:
            raise RunError(f"game {self.game!r}: {error}, although the episode goes on") from None


class PolicyPlayer(Player):
    def __init__(self, agent: PolicyAgent, games: int, greedy: bool) -> None:
        self.agent = agent
        self.memory = agent.blank_memory(games)
        self._greedy = greedy

    @torch.no_grad()
    def think(self, games: np.ndarray, observation: Arrays) -> Thought:
        memory = {key: tensor[games] for key, tensor in self.memory.items()}
        thought = self.agent.think(self.agent.tensors(observation), memory, greedy=self._greedy)
        for key, tensor in self.memory.items():
            tensor[games] = thought.memory[key].to(tensor.dtype)
        return thought

    @torch.no_grad()
    def act(self, games: np.ndarray, observation: Arrays) -> Arrays:
        self._latest = self.think(games, observation)
        return to_arrays(self.agent.choose(self._latest.policy, self._greedy))

    @torch.no_grad()
    def assess(self, actions: Arrays) -> Assessment:
        policy, given = self._latest.policy, self.agent.tensors(actions)
        heads = {name: policy.head(name, given) for name in policy.spec.heads}
        return Assessment(
            log_probs=to_arrays(policy.head_log_probs(given)),
            best=to_arrays({name: head.mode() for name, head in heads.items()}),
            probabilities=to_arrays(
                {name: head.probs for name, head in heads.items() if isinstance(head, Categorical)}
            ),
            value=self._latest.value.cpu().numpy(),
        )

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
