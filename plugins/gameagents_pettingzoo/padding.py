"""Gives all the agents of a PettingZoo game one observation space and one action space."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from gameagents import InputError

MASK = "action_mask"


class Padding:
    """Boxes of different sizes are flattened and padded with zeros. Choices that a seat lacks are masked."""

    def __init__(self, observations: Sequence[Any], actions: Sequence[Any], has_masks: bool) -> None:
        self._actions = actions
        entries = [
            _entries(space.spaces if isinstance(space, spaces.Dict) else space) for space in observations
        ]
        if any(own.keys() != entries[0].keys() for own in entries):
            raise InputError("the agents' observations have different keys, so they cannot share a network")
        parts = {key: _common([own[key] for own in entries], "observation") for key in entries[0]}
        self._padded = {key: part.shape[0] for key, part in parts.items() if part is not entries[0][key]}
        self.action_space = _common(actions, "action")
        self._has_mask = isinstance(self.action_space, spaces.Discrete) and (
            has_masks or self.action_space is not actions[0]
        )
        if self._has_mask:
            parts[MASK] = spaces.MultiBinary(int(self.action_space.n))
        elif has_masks:
            raise InputError("the game has masks, which can be used only with a Discrete action")
        self.observation_space = spaces.Dict(parts | {"seat": spaces.Discrete(len(actions))})

    def observation(self, seat: int, observation: Any, info: Mapping[str, Any]) -> dict[str, Any]:
        entries = _entries(observation) | {"seat": seat}
        for key, size in self._padded.items():
            values = np.ravel(entries[key])
            entries[key] = np.pad(values, (0, size - len(values)))
        if self._has_mask:
            given = observation.get(MASK) if isinstance(observation, Mapping) else None
            given = info.get(MASK, 1) if given is None else given
            entries[MASK] = mask = np.zeros(self.action_space.n, np.int8)
            mask[: self._actions[seat].n] = given
        return entries

    def action(self, seat: int, action: Any) -> Any:
        own = self._actions[seat]
        if isinstance(own, spaces.Box) and self.action_space is not self._actions[0]:
            return action[: math.prod(own.shape)].reshape(own.shape).clip(own.low, own.high)
        return int(action) if isinstance(own, spaces.Discrete) else action


def _entries(observation: Any) -> dict[str, Any]:
    if isinstance(observation, Mapping):
        return {key: value for key, value in observation.items() if key != MASK}
    return {"observation": observation}


def _common(each: Sequence[Any], what: str) -> Any:
    """The first space itself, if all are equal."""
    if all(space == each[0] for space in each):
        return each[0]
    if all(isinstance(space, spaces.Box) for space in each):
        low, high = (
            min(0, *(space.low.min() for space in each)),
            max(0, *(space.high.max() for space in each)),
        )
        return spaces.Box(low, high, (max(math.prod(space.shape) for space in each),))
    if what == "action" and all(isinstance(space, spaces.Discrete) and space.start == 0 for space in each):
        return spaces.Discrete(max(space.n for space in each))
    other = next(space for space in each if space != each[0])
    raise InputError(
        f"the agents' {what} spaces {each[0]} and {other} cannot be padded to one, for a shared network"
    )
