"""A served game, as a Gymnasium environment."""

import math
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from gameagents.envs import infer_heads, leaves
from gameagents.errors import GameCrashed, RunError
from gameagents.specs import Categorical
from gameagents_remote.client import Client, blaming_server
from gameagents_remote.settings import IDENTITY, Settings
from gameagents_remote.values import read_value
from gameagents_remote.wire import Malformed, Message, field, pack, unpack

_SEEDS = 2**31
_MAX_PICTURE_SIDE = 4096


class RemoteGame(gymnasium.Env):
    """One game, on a connection of its own."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012

    def __init__(self, address: str, *, render_mode: str | None = None, **settings: Any) -> None:
        self._settings = Settings(address, **settings)
        self._client = Client(address, self._settings.connect_seconds, pictures=render_mode is not None)
        served = self._client.description
        for name in IDENTITY:
            if name in settings and settings[name] != getattr(served, name):
                self.close()
                change = f"from {settings[name]!r} to {getattr(served, name)!r}"
                raise RunError(f"the server at {address} has changed its {name} meanwhile, {change}")
        self.observation_space, self.action_space = served.observation_space, served.action_space
        self.observation_spec, self.action_spec = served.observation_spec, served.action_spec
        self.render_mode = render_mode if served.draws else None
        heads = [head for leaf in leaves(self.action_space, "action") for head in infer_heads(leaf).values()]
        choices = sum(head.size for head in heads if isinstance(head, Categorical))
        self._mask_space = spaces.MultiBinary(choices) if choices else None
        # The core looks for these two. Without them, it plays an unfinished episode again from its seed.
        if served.saves_state:
            self.get_state, self.set_state = self._get_state, self._set_state

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        # With a seed for every episode, a server can be resumed without saving anything.
        chosen = int(self.np_random.integers(_SEEDS)) if seed is None else seed
        with blaming_server(self._client.address):
            return self._observe(self._ask({"op": "reset", "seed": chosen, "reseed": seed is not None}))

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        with blaming_server(self._client.address):
            answer = self._ask({"op": "step", "action": action})
            observation, info = self._observe(answer)
            if not math.isfinite(reward := field(answer, "reward", int | float)):
                raise Malformed(f"'reward' cannot be {reward}")
            flags = field(answer, "terminated", int), field(answer, "truncated", int, False)
            given = answer["info"] if isinstance(answer.get("info"), dict) else {}
        numbers = {key: value for key, value in given.items() if isinstance(value, int | float)}
        return observation, float(reward), bool(flags[0]), bool(flags[1]), numbers | info

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        with blaming_server(self._client.address):
            answer = self._ask({"op": "render"})
            shape = field(answer, "height", int), field(answer, "width", int), 3
            pixels = field(answer, "pixels", bytes)
            if not 0 < min(shape) <= max(shape) <= _MAX_PICTURE_SIDE or len(pixels) != math.prod(shape):
                raise Malformed(
                    f"a picture has three bytes a pixel, and sides of at most {_MAX_PICTURE_SIDE:,}. "
                    f"This one has {len(pixels):,} bytes for {shape[1]} x {shape[0]}"
                )
        return np.frombuffer(pixels, np.uint8).reshape(shape).copy()

    def close(self) -> None:
        self._client.close()

    def _get_state(self) -> dict[str, Any]:
        try:
            with blaming_server(self._client.address):
                state = self._ask({"op": "get_state"}).get("state")
        except GameCrashed:
            state = None  # The checkpoint does without this game, whose next step reports the crash.
        packed = None if state is None else np.frombuffer(pack(state), np.uint8)
        return {"version": self._client.description.version, "packed": packed}

    def _set_state(self, state: dict[str, Any]) -> None:
        """A crash is the way to tell the core that new episodes must begin."""
        if state["packed"] is None:
            raise GameCrashed("the server gave no state for this checkpoint")
        if state["version"] != self._client.description.version:
            raise GameCrashed("its state was saved by another version of the game")
        with blaming_server(self._client.address):
            self._ask({"op": "set_state", "state": unpack(state["packed"].tobytes())})

    def _ask(self, request: Message) -> Message:
        return self._client.ask(request, self._settings.timeout_seconds)

    def _observe(self, answer: Message) -> tuple[Any, dict[str, Any]]:
        observation = read_value(self.observation_space, field(answer, "observation", object), "observation")
        if answer.get("mask") is None or self._mask_space is None:
            return observation, {}
        return observation, {"action_mask": read_value(self._mask_space, answer["mask"], "mask")}
