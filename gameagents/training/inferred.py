"""Says how a game is read, and what of that is probably a mistake."""

import math
import re
from collections.abc import Iterator

from gymnasium import spaces

from gameagents.agents.base import Agent
from gameagents.agents.building import build_agent
from gameagents.agents.policy_agent import PolicyAgent
from gameagents.components import Finding
from gameagents.config.resolution import Config
from gameagents.envs.inference import MAX_BOARD_CATEGORIES, infer_entry
from gameagents.envs.interface import Interface
from gameagents.envs.launch import read_interface
from gameagents.errors import InputError, counted
from gameagents.models.general import Mixture
from gameagents.specs import Boolean, Entities, Entry, Head, Image, Layers, Point, Real, Tokens, Vector
from gameagents.training.calibration import settle_settings

_NAMES_SHOWN = 4
_MASK_NAME = re.compile("mask|legal|valid|avail|allowed", re.IGNORECASE)
_LEAST_GRID_SIDE = 4


def describe_new_agent(config: Config) -> list[Finding]:
    """For the agent with which a run of this config would start."""
    interface = read_interface(config)
    try:
        settle_settings(config, interface)
        return describe_agent(build_agent(interface, config))
    except InputError as error:
        return [Finding("model", "note", str(error))]


def describe_agent(agent: Agent) -> list[Finding]:
    """What was inferred has the status "ok", and a probable mistake is a "note" with its remedy."""
    interface, read = agent.interface, dict(agent.interface.observation)
    if isinstance(agent, PolicyAgent):
        read = {name: agent.observation_spec[name] for name in read if name in agent.network.entries}
    entries = {name: _entry(read[name]) if name in read else "not read" for name in interface.observation}
    heads = {name: _head(head, interface) for name, head in interface.action.heads.items()}
    model = Finding("model", "ok", _model(agent))
    return [*_grouped("observation", entries), *_grouped("action", heads), model, *_doubts(agent, read)]


def _grouped(kind: str, details: dict[str, str]) -> Iterator[Finding]:
    for detail in dict.fromkeys(details.values()):
        names = [repr(name) for name in details if details[name] == detail]
        more = f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
        yield Finding(f"{kind} {', '.join(names[:_NAMES_SHOWN])}{more}", "ok", detail)


def _entry(entry: Entry) -> str:
    if isinstance(entry, Image):
        return f"a picture of {entry.width} x {entry.height} with {counted(entry.channels, 'channel')}"
    if isinstance(entry, Tokens):
        return f"text of up to {counted(entry.length, 'token')}"
    categories = sum(feature.categorical for feature in entry.features)
    counts = {"category": categories, "number": (len(entry.features) or entry.shape[0]) - categories}
    contents = " and ".join(counted(count, word) for word, count in counts.items() if count)
    if isinstance(entry, Layers):
        return f"a grid of {entry.width} x {entry.height}, with {contents} in each cell"
    return (
        f"a set of up to {entry.capacity:,}, with {contents} each"
        if isinstance(entry, Entities)
        else contents
    )


def _head(head: Head, interface: Interface) -> str:
    if isinstance(head, Real):
        return counted(head.size, "real number")
    if isinstance(head, Point):
        choice = f"a point of {head.width} x {head.height}"
    else:
        among = f"{head.size:,}" if head.over is None else f"the set {head.over!r}"
        choice = f"{'any' if isinstance(head, Boolean) else 'one'} of {among}"
    if head.mask is None:
        return f"{choice}, with no mask"
    return f"{choice}, masked by {interface.mask_source or head.mask}"


def _model(agent: Agent) -> str:
    parts = [agent.config.model.name]
    if isinstance(agent, PolicyAgent):
        if isinstance(trunk := agent.network.actor.trunk, Mixture):
            parts.append(trunk.describe())
        if core := agent.network_settings.core:
            parts.append(f"a memory ({core})")
        if agent.network_settings.autoregressive and len(agent.interface.action.heads) > 1:
            parts.append("later heads see the earlier choices")
    return "; ".join([*parts, counted(sum(array.size for array in agent.weights().values()), "weight")])


def _doubts(agent: Agent, read: dict[str, Entry]) -> Iterator[Finding]:
    interface, model = agent.interface, agent.config.model.name
    unmasked = {head.size: name for name, head in interface.action.heads.items() if _could_be_masked(head)}
    for leaf in interface.observation_leaves:
        entry, space, subject = read.get(leaf.name), leaf.space, f"observation {leaf.name!r}"
        if model == "mlp" and isinstance(entry, Image | Entities | Tokens):
            doubt = "mlp flattens it, and must learn each of its places separately"
            yield Finding(subject, "note", doubt, "Set run.model = 'auto'.")
        # A spec that was declared, or changed by a transform, is meant.
        if not isinstance(entry, Vector) or entry != infer_entry(leaf):
            continue
        if _MASK_NAME.search(leaf.name) and (head := unmasked.get(math.prod(space.shape))):
            remedy = "Call it 'action_mask', or name it as that head's mask in an action_spec."
            yield Finding(subject, "note", f"it looks like a mask for {head!r}, but forbids nothing", remedy)
        elif not isinstance(space, spaces.Box):
            continue
        elif (
            space.dtype.kind in "iu" and space.low.min() == 0 and 1 < space.high.max() < MAX_BOARD_CATEGORIES
        ):
            step = f"@categories()]}} and categories.count = {int(space.high.max()) + 1}"
            remedy = f"If they are kinds, set preprocess.entries = {{{leaf.name!r}: [{step}."
            yield Finding(subject, "note", "its small whole numbers are read as amounts", remedy)
        elif len(space.shape) == 2 and min(space.shape) >= _LEAST_GRID_SIDE:
            remedy = "For a grid, give it a first axis of length 1. For a set, declare it as Entities."
            yield Finding(subject, "note", "its rows and columns are read as one flat list", remedy)


def _could_be_masked(head: Head) -> bool:
    return not isinstance(head, Real) and head.mask is None
