"""Finds the masks of a game that declares none."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import spaces

from gameagents.envs.inference import infer_heads
from gameagents.envs.spaces import attribute, leaves
from gameagents.specs import ActionSpec, Boolean, Categorical, Head

MASK_KEYS = ("action_mask", "action_masks")
_log = logging.getLogger(__name__)


def flat_mask(mask: Any, batch_shape: tuple[int, ...] = ()) -> np.ndarray:
    """The parts of a nested mask, end to end."""
    if isinstance(mask, Mapping):
        mask = list(mask.values())
    if isinstance(mask, tuple | list) and not all(map(np.isscalar, mask)):
        return np.concatenate([flat_mask(part, batch_shape) for part in mask], axis=-1)
    return np.array(mask, bool).reshape(*batch_shape, -1)


def infer_action(env: Any, observation_space: Any, action_space: Any) -> tuple[ActionSpec, str | None]:
    """Also gives the masks' source: "info", "action_masks()", the key in the observation, or None."""
    heads = _heads(action_space, split_switches=False)
    choices = sum(head.size for head in heads.values() if isinstance(head, Categorical))
    has_switches = any(isinstance(head, Boolean) for head in heads.values())
    keys = observation_space.spaces if isinstance(observation_space, spaces.Dict) else {}
    source = next((key for key in MASK_KEYS if key in keys), None)
    if source is None and callable(attribute(env, "action_masks")):
        source = "action_masks()"
    if not choices and not has_switches:
        if source is not None:
            _log.warning(f"The game's {source} masks nothing, as all its actions are real numbers.")
        return ActionSpec(heads), None
    if source is None and any(key in MASK_KEYS for key in env.reset(seed=0)[1]):
        source = "info"
    if source is None:
        return ActionSpec(heads), None
    # A mask that is just long enough for the other heads leaves the switches free.
    if has_switches and _first_mask(env, source).size != choices * getattr(env, "num_envs", 1):
        heads = _heads(action_space, split_switches=True)
    masked = {n: replace(h, mask=f"mask/{n}") for n, h in heads.items() if isinstance(h, Categorical)}
    return ActionSpec(heads | masked), source


def _heads(action_space: Any, split_switches: bool) -> dict[str, Head]:
    each = (infer_heads(leaf, split_switches) for leaf in leaves(action_space, "action"))
    return {name: head for heads in each for name, head in heads.items()}


def _first_mask(env: Any, source: str) -> np.ndarray:
    observation, info = env.reset(seed=0)
    if source == "info":
        return flat_mask(next(info[key] for key in MASK_KEYS if key in info))
    return flat_mask(observation[source] if source in MASK_KEYS else attribute(env, "action_masks")())
