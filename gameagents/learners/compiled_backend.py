"""Runs a small dense network without torch's cost for each call, which is most of what such a network costs.

The backend works on the network's own weights and gradients, so everything else sees an ordinary agent.
"""

import copy
import math
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from gameagents.agents.policy_agent import PolicyAgent
from gameagents.envs.stepper import Stepper
from gameagents.learners import dense_kernels as kernels
from gameagents.learners import ppo_kernels
from gameagents.learners.collector import Collector, Decision
from gameagents.learners.rollout import Rollout, Samples
from gameagents.models.general import Mixture
from gameagents.policy.policy import Tensors
from gameagents.specs import Categorical

_INPUT, _MASK = "input", "mask"
_MAX_CHOICES = 64
_LEAST_SHARED_WORK = 10**7  # rows times weights
_SHARED_MINIBATCHES = 4  # whose inputs the thread that is ahead keeps for the other
_MAX_HIDDEN_WEIGHTS = 2**17  # beyond this, torch's threads are faster
Rates = tuple[float, ...]
"""PPO's clip, value weight and entropy weight."""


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
    if is_too_large or any(layer.out_features % kernels.LEAST_COLUMNS for layer in layers):
        return f"its layers must be small, and multiples of {kernels.LEAST_COLUMNS} wide"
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
        self._relu = any(isinstance(layer, nn.ReLU) for layer in trunk.modules())
        self._first_output = first_output
        self._width = max(layer.out_features for layer in hidden) + kernels.PADDING
        self._hidden = np.zeros((len(hidden), 0), np.float32)

    def refresh(self) -> None:
        kernels.copy_weights(self._weights, self._copies, self._table[: len(self._hidden)])

    def forward(self, x: np.ndarray, out: np.ndarray) -> None:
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
        self._pending: list[Future[None]] = []
        if network.critic is None:
            self._stacks = [_Stack(network.actor.trunk, [network.heads, network.value_head], 0)]
        else:
            actor = _Stack(network.actor.trunk, [network.heads], 0)
            self._stacks = [actor, _Stack(network.critic.trunk, [network.value_head], head.size)]
        # The copy shares the weights, and allocates activations of its own.
        self._helper = copy.copy(self._stacks[0])

    def collect(self, length: int) -> Rollout:
        for stack in self._stacks:
            stack.refresh()
        return super().collect(length)

    def _decide(self, observation: Tensors, memory: Tensors) -> Decision:
        network = self._agent.network
        inputs, memory = self._agent.perceive(observation, memory, learn=True)
        x = network.actor.trunk.flatten(inputs)  # type: ignore[operator]
        mask = self._everything if self._mask_key is None else inputs[self._mask_key].contiguous()
        out, value = self._blank_outputs(len(x)), np.empty((len(x), 1), np.float32)
        if self.gains_from_two_threads(len(x)):
            self._fill_side_by_side(x, out, value)
        else:
            self._fill_values(x, out, value)
            for actor in self._stacks[:-1]:
                actor.forward(x.numpy(), out)
        choices, log_probs = ppo_kernels.sample(out, mask.numpy(), torch.rand(len(out)).numpy())
        if not math.isfinite(log_probs.sum()):
            self._agent.choose(network(inputs).policy)  # which names an empty mask, if that is the cause
        actions, log_prob = {self._head: torch.from_numpy(choices)}, torch.from_numpy(log_probs)
        return Decision({_INPUT: x, _MASK: mask}, actions, log_prob, torch.from_numpy(value), memory)

    def _fill_side_by_side(self, x: Tensor, out: np.ndarray, value: np.ndarray) -> None:
        """The second thread fills in `value` later. Unless it is behind, it first helps with the logits."""
        assert self._second_thread is not None
        rows, submit = x.numpy(), self._second_thread.submit
        is_behind = bool(self._pending) and not self._pending[-1].done()
        own = len(rows) if is_behind else 2 * len(rows) // 3
        helps = [] if is_behind else [submit(self._helper.forward, rows[own:], out[own:])]
        self._pending.append(submit(self._fill_values, x, np.empty_like(out), value))
        self._stacks[0].forward(rows[:own], out[:own])
        for help_given in helps:
            help_given.result()

    def _judge(self, observation: Tensors, memory: Tensors) -> Tensor:
        """A rollout asks for its last value before it reads the others, so those must be ready by then."""
        while self._pending:
            self._pending.pop().result()
        inputs, _ = self._agent.perceive(observation, memory)
        x = self._agent.network.actor.trunk.flatten(inputs)  # type: ignore[operator]
        value = np.empty((len(x), 1), np.float32)
        self._fill_values(x, self._blank_outputs(len(x)), value)
        return torch.from_numpy(value)

    def _fill_values(self, x: Tensor, out: np.ndarray, value: np.ndarray) -> None:
        """A shared critic also leaves the logits in `out`."""
        self._stacks[-1].forward(x.numpy(), out)
        value[:] = self._agent.network.value_head.to_returns(torch.from_numpy(out[:, -1:])).numpy()

    def backward(self, samples: Samples, rates: Rates) -> Tensors:
        """As `ActorCritic.backward`, for PPO."""
        x = samples.inputs[_INPUT].numpy()
        return _joined([self._backward_through(stack, x, samples, rates) for stack in self._stacks], rates)

    def gains_from_two_threads(self, rows: int) -> bool:
        """Whether a separate critic's work on so many rows outweighs handing it over."""
        actor, *critics = self._stacks
        return bool(self._second_thread and critics) and rows * actor.size >= _LEAST_SHARED_WORK

    def learn_side_by_side(
        self,
        samples: Samples,
        epochs: int,
        minibatches: int,
        rates: Rates,
        steps: Sequence[Callable[[], Tensors]],
    ) -> list[Tensors]:
        """Train the actor and its separate critic in a thread each. Gives each minibatch's measures.

        `steps` apply the gradients of the two. Neither waits for the other before the end.
        """
        inputs = samples.inputs[_INPUT]
        by_index = replace(samples, inputs=samples.inputs | {_INPUT: torch.arange(len(inputs))})
        parts = [part for _ in range(epochs) for part in by_index.split(minibatches, shuffle=True)]

        @lru_cache(_SHARED_MINIBATCHES)
        def rows(index: int) -> np.ndarray:
            return inputs.index_select(0, parts[index].inputs[_INPUT]).numpy()

        def learn(stack: _Stack, step: Callable[[], Tensors]) -> list[tuple[dict[str, float], Tensors]]:
            return [
                (self._backward_through(stack, rows(i), part, rates), step()) for i, part in enumerate(parts)
            ]

        assert self._second_thread is not None
        critic = self._second_thread.submit(learn, self._stacks[1], steps[1])
        try:
            both = zip(learn(self._stacks[0], steps[0]), critic.result(), strict=True)
        finally:
            wait([critic])
        return [
            _joined([own, other], rates) | norm | others_norm for (own, norm), (other, others_norm) in both
        ]

    def _backward_through(
        self, stack: _Stack, x: np.ndarray, samples: Samples, rates: Rates
    ) -> dict[str, float]:
        """Gives the measures of the stack's own heads."""
        out, slope = self._blank_outputs(len(x)), self._blank_outputs(len(x))
        measures: dict[str, float] = {}
        names = "log_prob", "advantage", "target", "weight"
        log_prob, advantage, target, weight = (samples.columns[name].numpy() for name in names)
        clip, value_weight, entropy_weight = rates
        stack.refresh()
        stack.forward(x, out)
        if stack is self._stacks[0]:
            chosen = samples.inputs[_MASK].numpy(), samples.actions[self._head].numpy()
            columns = log_prob, advantage, weight
            means = ppo_kernels.policy_slope(out, *chosen, columns, clip, entropy_weight, slope)
            measures.update(zip(ppo_kernels.POLICY_MEASURES, means.tolist(), strict=True))
        if stack is self._stacks[-1]:
            measures["value_loss"] = ppo_kernels.value_slope(out, target, weight, value_weight, slope)
        stack.backward(x, slope)
        return measures

    def _blank_outputs(self, rows: int) -> np.ndarray:
        """For the logits, and then the value."""
        return np.empty((rows, self._everything.shape[1] + 1), np.float32)


def _joined(parts: list[dict[str, float]], rates: Rates) -> dict[str, Tensor]:
    """The measures of all the stacks, with the whole loss."""
    means, (_, value_weight, entropy_weight) = parts[0] | parts[-1], rates
    bonus = entropy_weight * means["entropy"]
    means["loss"] = means["policy_loss"] + value_weight * means["value_loss"] - bonus
    return dict(
        zip(means, torch.from_numpy(np.array(list(means.values()), np.float32)).unbind(), strict=True)
    )
