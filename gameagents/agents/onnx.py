"""Writes an agent as ONNX, from raw observation to legal action, and checks the file against torch."""

import contextlib
import importlib.util
import json
import logging
import os
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from gameagents.agents.base import Agent
from gameagents.agents.policy_agent import CORE, LAST_ACTION, PolicyAgent, to_arrays
from gameagents.envs.inference import MAX_MEANINGFUL_BOUND
from gameagents.envs.interface import Arrays
from gameagents.envs.spaces import assemble
from gameagents.errors import InputError, RunError
from gameagents.files import require_folder, user_path, write_atomically
from gameagents.policy.distributions import Categorical
from gameagents.specs import Categorical as CategoricalHead
from gameagents.specs import Point, Real

_TOLERANCE = 1e-3
_CHECKED_BATCHES = (1, 7)
_CHECKED_STEPS = 3


class _Graph(nn.Module):
    def __init__(self, agent: PolicyAgent, entries: list[str]) -> None:
        """Its inputs are these entries and masks, and then the memory."""
        super().__init__()
        self.parts = agent.modules
        self._agent, self._entries, self._memory_keys = agent, entries, list(agent.blank_memory(0))

    def forward(self, *inputs: Tensor) -> dict[str, Tensor]:
        agent, interface, count = self._agent, self._agent.interface, len(self._entries)
        given = dict(zip(self._entries, inputs[:count], strict=True))
        memory = dict(zip(self._memory_keys, inputs[count:], strict=True))
        output = agent.forward_step(self._encoded(given), memory, greedy=True)
        actions = output.policy.choose(greedy=True, check_masks=False)
        outputs = {}
        for name, head in interface.action.heads.items():
            choice, distribution = actions[name], output.policy.head(name, actions)
            if isinstance(head, Real):
                choice = choice.clamp(torch.tensor(head.low), torch.tensor(head.high))
            elif isinstance(head, Point):
                choice = torch.stack([choice % head.width, choice // head.width], 1)
            outputs[f"action/{name}"] = choice
            if isinstance(distribution, Categorical):
                outputs[f"probabilities/{name}"] = distribution.probs
        outputs["value"] = output.value
        memory = agent.after(output.memory, actions)
        return outputs | {f"next_memory/{key}": tensor.float() for key, tensor in memory.items()}

    def _encoded(self, given: dict[str, Tensor]) -> dict[str, Tensor]:
        """`Interface.encode`, as part of the graph."""
        interface = self._agent.interface
        encoded = {}
        for name, tensor in given.items():
            leaf = next((leaf for leaf in interface.observation_leaves if leaf.name == name), None)
            if leaf is not None and isinstance(leaf.space, spaces.Discrete | spaces.MultiDiscrete):
                tensor = tensor.long() - torch.tensor(leaf.space.start)
            if leaf is not None and interface.has_layers_last(leaf):
                tensor = tensor.permute(0, 3, 1, 2)
            tensor = tensor.reshape(-1, *interface.layout[name][0])
            # ONNX Runtime has few operations on small integers.
            encoded[name] = tensor.bool() if name in interface.mask_shapes else tensor.float()
        return encoded


def export(agent: Agent, out: str | os.PathLike[str]) -> float:
    """Write the file, and give its largest difference from torch on random inputs.

    docs/export.md describes its inputs and outputs.
    """
    path, agent = user_path(out), agent.acting
    if not isinstance(agent, PolicyAgent):
        raise InputError(f"{agent.name} is not one neural network, so it cannot be exported")
    if path.suffix.lower() != ".onnx":
        raise InputError(f"{path}: the name must end in .onnx")
    require_folder(path)
    if not all(importlib.util.find_spec(name) for name in ("onnx", "onnxscript", "onnxruntime")):
        raise InputError("exporting needs the extra: pip install '.[onnx]'")
    agent.to(torch.device("cpu"))
    generator = np.random.default_rng(0)
    entries, memory = _random_inputs(agent, 2, generator)[1], _memory_inputs(agent.blank_memory(2))
    graph = _Graph(agent, list(entries)).eval()
    tensors = tuple(map(torch.from_numpy, [*entries.values(), *memory.values()]))
    batch = torch.export.Dim("batch")
    try:
        with _quiet(), torch.no_grad():
            outputs = list(graph(*tensors))
            inputs = [f"observation/{name}" if name in (*outputs, *memory) else name for name in entries]
            shapes = (tuple({0: batch} for _ in tensors),)
            names: Any = {"input_names": [*inputs, *memory], "output_names": outputs}
            program: Any = torch.onnx.export(graph, tensors, dynamic_shapes=shapes, verbose=False, **names)
    except torch.onnx.OnnxExporterError as error:
        cause = error.__cause__ or error
        raise RunError(f"torch cannot export model {agent.config.model.name!r}: {cause}") from error
    model = program.model_proto
    for node in model.graph.node:  # They hold stack traces, with this machine's paths.
        del node.metadata_props[:]
    for key, value in {"game": agent.game, "interface": json.dumps(agent.interface.to_json())}.items():
        model.metadata_props.add(key=key, value=value)
    content = model.SerializeToString()
    difference = _largest_difference(agent, content, generator)
    if not difference <= _TOLERANCE:
        raise RunError(f"the exported model differs from torch by {difference:.3g}, so {path} is not written")
    write_atomically(path, content)
    return difference


def _random_inputs(agent: PolicyAgent, count: int, generator: np.random.Generator) -> tuple[Arrays, Arrays]:
    """Random observations: as the agent takes them, and as the file does."""
    interface = agent.interface
    sources = [_with_sane_bounds(leaf.space) for leaf in interface.observation_leaves]
    for space in sources:
        space.seed(int(generator.integers(2**31)))
    samples = (space.sample() for space in sources * count)
    observations = [assemble(interface.observation_space, samples.__next__) for _ in range(count)]
    encoded = interface.encode(observations, [None] * count)
    for key, shape in interface.mask_shapes.items():
        scores = generator.random((count, *shape))
        encoded[key] = (scores > 0.5) | (scores == scores.max(-1, keepdims=True))
    raw = {}
    for leaf in interface.observation_leaves:
        if leaf.name in interface.observation and leaf.name in agent.input_keys:
            is_text = isinstance(leaf.space, spaces.Text)
            given = [leaf.pick(observation) for observation in observations]
            raw[leaf.name] = encoded[leaf.name] if is_text else np.array(given, leaf.space.dtype)
    masks = {key: encoded[key].astype(np.int8) for key in interface.mask_shapes}
    return encoded, raw | masks


def _with_sane_bounds(space: Any) -> spaces.Space:
    """Bounds such as a type's largest number stand for none, and no game gives values near them."""
    if not isinstance(space, spaces.Box) or space.dtype.kind != "f":
        return space
    bound = np.float64(MAX_MEANINGFUL_BOUND)  # which float16 could not hold
    low = np.where(space.low > -bound, space.low, -np.inf).astype(space.dtype)
    high = np.where(space.high < bound, space.high, np.inf).astype(space.dtype)
    return spaces.Box(low, high, dtype=space.dtype.type)


def _memory_inputs(memory: dict[str, Tensor]) -> Arrays:
    return {f"memory/{key}": tensor.numpy() for key, tensor in memory.items()}


def _largest_difference(agent: PolicyAgent, content: bytes, generator: np.random.Generator) -> float:
    """Relative to the size of each output, or to 1 if that is larger."""
    import onnxruntime

    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    inputs = [given.name for given in session.get_inputs()]
    differences: list[float] = []
    for count in _CHECKED_BATCHES:
        player, memory = agent.player(count, greedy=True), _memory_inputs(agent.blank_memory(count))
        for _ in range(_CHECKED_STEPS):
            encoded, raw = _random_inputs(agent, count, generator)
            feed = dict(zip(inputs, [*raw.values(), *memory.values()], strict=True))
            found = dict(zip(names, session.run(names, feed), strict=True))
            memory = {name: found[f"next_{name}"] for name in memory}
            player.act(np.arange(count), encoded)
            differences += _differences(agent, player, found)
    return float(np.max(differences))


def _differences(agent: PolicyAgent, player: Any, found: Arrays) -> Iterator[float]:
    heads = agent.interface.action.heads
    actions = {name: found[f"action/{name}"] for name in heads}
    actions |= {name: actions[name] @ (1, h.width) for name, h in heads.items() if isinstance(h, Point)}
    assessment = player.assess(actions)
    pairs = [(found["value"], assessment.value)]
    memory = to_arrays(player.memory)
    pairs += [(found[f"next_memory/{key}"], memory[key]) for key in (CORE, LAST_ACTION) if key in memory]
    for name, head in heads.items():
        in_use = agent.interface.in_use(name, actions)
        if isinstance(head, CategoricalHead | Point):
            # Rounding may tip a tie either way, so the choice need only be as likely as torch's.
            chances = assessment.probabilities[name]
            pairs.append((found[f"probabilities/{name}"], chances))
            pairs.append((np.exp(assessment.log_probs[name])[in_use], chances.max(1)[in_use]))
        else:
            best = assessment.best[name]
            best = np.clip(best, head.low, head.high) if isinstance(head, Real) else best
            pairs.append((actions[name][in_use], best[in_use]))
    for exported, expected in pairs:
        yield np.abs(exported - expected).max(initial=0) / np.abs(expected).max(initial=1)


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """The exporter warns of libraries that are not installed, and of its own internals."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)
