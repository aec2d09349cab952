"""Runs a small dense network without torch's cost for each call, which is most of what such a network costs.

The backend works on the network's own weights and gradients, so everything else sees an ordinary agent.
"""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from torch import nn

from gameagents.agents.policy_agent import PolicyAgent
from gameagents.envs.stepper import Stepper
from gameagents.learners import dense_kernels as kernels
from gameagents.learners.rollout import Collector, Decision, Rollout, Samples
from gameagents.models.general import Mixture
from gameagents.policy.policy import Tensors
from gameagents.specs import Categorical

_INPUT, _MASK = "input", "mask"
_MAX_CHOICES = 64
_LEAST_SHARED_WORK = 10**7  # rows times weights
_MAX_HIDDEN_WEIGHTS = 2**17  # beyond this, torch's threads are faster


def obstacle(agent: PolicyAgent) -> str | None:
    """Why the backend cannot run this agent, if it cannot."""
    network, heads = agent.network, list(agent.interface.action.heads.values())
    trunk = network.actor.trunk
    if agent.device.type != "cpu" or network.state_size or type(trunk) is not Mixture or not trunk.is_dense:
        return "it runs only dense layers, without a recurrent core, on the CPU"
    if len(heads) != 1 or not isinstance(heads[0], Categorical) or heads[0].size > _MAX_CHOICES:
        return f"it needs one discrete action of at most {_MAX_CHOICES} choices"
    layers = _linear_layers(trunk)
    is_too_large = sum(layer.weight.numel() for layer in layers[1:]) > _MAX_HIDDEN_WEIGHTS
    if is_too_large or any(layer.out_features % kernels.TILE_COLUMNS for layer in layers):
        return f"its layers must be small, and multiples of {kernels.TILE_COLUMNS} wide"
    return None if all(weight.requires_grad for weight in network.parameters()) else "a part is frozen"


def _linear_layers(trunk: nn.Module) -> list[nn.Linear]:
    return [layer for layer in trunk.modules() if isinstance(layer, nn.Linear)]


class _Stack:
    """A trunk with its heads. One optimiser has made their weights views of one flat tensor."""

    def __init__(self, trunk: nn.Module, heads: list[nn.Module], first_output: int) -> None:
        hidden = _linear_layers(trunk)
        layers = [*hidden, *(layer for head in heads for layer in _linear_layers(head))]
        pairs = [(layer.weight, layer.bias) for layer in layers]
        self._table = np.array([(w.storage_offset(), b.storage_offset(), *w.shape[::-1]) for w, b in pairs])
        first: Any = hidden[0].weight
        flat = (torch.empty(0).set_(tensor.untyped_storage()) for tensor in (first, first.grad))
        self._weights, self._gradient = (tensor.numpy() for tensor in flat)
        self.size = len(self._weights)
        self._copies = torch.zeros(2, 2 * len(self._weights)).numpy()
        self.has_changed = True
        """Whether the weights may differ from the copies that the kernels read."""
        self._relu = any(isinstance(layer, nn.ReLU) for layer in trunk.modules())
        self._first_output = first_output
        self._width = max(layer.out_features for layer in hidden) + kernels.PADDING
        self._hidden = np.zeros((len(hidden), 0), np.float32)

    def forward(self, x: np.ndarray, out: np.ndarray) -> None:
        if self.has_changed:
            kernels.copy_weights(self._weights, self._copies, self._table[: len(self._hidden)])
            self.has_changed = False
        # Tiles reach past the last row.
        if self._hidden.shape[1] < (room := (len(x) + kernels.TILE_ROWS) * self._width):
            self._hidden = torch.zeros(len(self._hidden), room).numpy()  # torch aligns to cache lines
        kernels.forward(
            self._weights, self._copies, self._table, self._relu, x, self._hidden, out, self._first_output
        )

    def backward(self, x: np.ndarray, slope: np.ndarray) -> None:
        arrays = self._weights, self._copies, self._gradient, self._table
        kernels.backward(*arrays, self._relu, x, self._hidden, slope, self._first_output)


class CompiledBackend(Collector):
    """Collects rollouts whose inputs are already encoded, and takes PPO's gradient on them."""

    def __init__(self, agent: PolicyAgent, games: Stepper) -> None:
        super().__init__(agent, games)
        network = agent.network
        [(self._head, head)] = agent.interface.action.heads.items()
        self._mask_key = agent.interface.action.masks.get(self._head)
        self._everything = torch.ones(games.batch.size, head.size, dtype=torch.bool)
        self._second_thread = ThreadPoolExecutor(1) if torch.get_num_threads() > 1 else None
        if network.critic is None:
            self._stacks = [_Stack(network.actor.trunk, [network.heads, network.value_head], 0)]
        else:
            actor = _Stack(network.actor.trunk, [network.heads], 0)
            self._stacks = [actor, _Stack(network.critic.trunk, [network.value_head], head.size)]

    def collect(self, length: int) -> Rollout:
        self._refresh()
        return super().collect(length)

    def _decide(self, observation: Tensors, memory: Tensors) -> Decision:
        network = self._agent.network
        inputs, memory = self._agent.perceive(observation, memory, learn=True)
        x = network.actor.trunk.flatten(inputs)  # type: ignore[operator]
        mask = self._everything if self._mask_key is None else inputs[self._mask_key].contiguous()
        out = self._forward(x.numpy())
        choices, log_probs = kernels.sample(out, mask.numpy(), torch.rand(len(out)).numpy())
        if not math.isfinite(log_probs.sum()):
            self._agent.choose(network(inputs).policy)  # which names an empty mask, if that is the cause
        value = network.value_head.to_returns(torch.from_numpy(out[:, -1:]))
        actions = {self._head: torch.from_numpy(choices)}
        return Decision({_INPUT: x, _MASK: mask}, actions, torch.from_numpy(log_probs), value, memory)

    def backward(self, samples: Samples, clip: float, value_weight: float, entropy_weight: float) -> Tensors:
        """As `ActorCritic.backward`, for PPO."""
        self._refresh()
        x, masks = samples.inputs[_INPUT].numpy(), samples.inputs[_MASK].numpy()
        names = "log_prob", "advantage", "target", "weight"
        columns: Any = tuple(samples.columns[name].numpy() for name in names)
        rates = float(clip), float(value_weight), float(entropy_weight)
        choices = samples.actions[self._head].numpy()
        slope, means = kernels.ppo_slope(self._forward(x), masks, choices, columns, *rates)
        self._each_stack(len(x), lambda stack: stack.backward(x, slope))
        return dict(zip(kernels.MEASURES, torch.from_numpy(means).unbind(), strict=True))

    def _refresh(self) -> None:
        for stack in self._stacks:
            stack.has_changed = True

    def _forward(self, x: np.ndarray) -> np.ndarray:
        out = np.empty((len(x), self._everything.shape[1] + 1), np.float32)
        self._each_stack(len(x), lambda stack: stack.forward(x, out))
        return out

    def _each_stack(self, rows: int, work: Callable[[_Stack], None]) -> None:
        """A separate critic gets a thread of its own, where the work outweighs handing it over."""
        actor, *critics = self._stacks
        if rows * actor.size < _LEAST_SHARED_WORK or self._second_thread is None:
            for stack in self._stacks:
                work(stack)
            return
        others = [self._second_thread.submit(work, critic) for critic in critics]
        work(actor)
        for other in others:
            other.result()
