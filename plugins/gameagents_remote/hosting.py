"""Answers a client's requests with a local game."""

import hashlib
import json
import math
from contextlib import closing
from numbers import Real
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from gameagents.envs import (
    Interface,
    LoadedGame,
    ObservationCheck,
    ReplayableEnv,
    as_picture,
    attribute,
    leaves,
    space_to_json,
)
from gameagents.errors import GameCrashed, InputError, game_fault, unknown_name
from gameagents.specs import ActionSpec
from gameagents_remote.description import Description
from gameagents_remote.states import read_state, write_state
from gameagents_remote.values import check_bounds, read_value, write_observation
from gameagents_remote.wire import PROTOCOL, Malformed, Message, field, pack, printable, reading, unpack

_STATE_FORMAT = 1


class Offer:
    """A game with its settings. It is started once here, so that its faults show before anyone connects."""

    def __init__(self, loaded: LoadedGame, max_games: int) -> None:
        game, launch = loaded.game, loaded.launch
        if game.players != 1:
            raise InputError(f"{game.name} is a game for two. Only games for one can be served.")
        self.loaded = loaded
        try:
            with closing(self.make(pictures=True)) as env:
                if attribute(env, "seats") is not None:
                    raise InputError(f"{game.name} has seats, and only games for one player can be served.")
                self.interface = Interface.of(env)
                declared = _declarations(env, self.interface)
        except Exception as error:  # noqa: BLE001 - raised again, with its place
            raise game_fault(f"game {game.name!r}", error) from None
        settings = json.dumps(loaded.settings, sort_keys=True).encode()
        self.description = {
            "protocol": PROTOCOL,
            "game": game.name,
            "version": f"{game.version}-{hashlib.sha256(settings).hexdigest()[:8]}",
            "backend": launch.backend,
            "helpers": launch.helpers,
            "max_games": min(max_games, launch.max_envs or max_games),
            "saves_state": True,
            **declared,
        }
        try:
            Description.read(unpack(pack(self.description))).check_specs()
        except Malformed as error:
            raise InputError(f"{game.name} cannot be served: {error}") from None

    def make(self, pictures: bool) -> gymnasium.Env:
        return self.loaded.make("rgb_array" if pictures else None)


def _declarations(env: gymnasium.Env, interface: Interface) -> Message:
    """What the game leaves to be inferred, the client infers in the same way."""
    entries = attribute(env, "observation_spec")
    return {
        "observation_space": space_to_json(interface.observation_space),
        "action_space": space_to_json(interface.action_space),
        "observation_spec": None if callable(entries) else entries and dict(entries),
        "action_spec": interface.action if isinstance(attribute(env, "action_spec"), ActionSpec) else None,
        "draws": env.render_mode == "rgb_array",
    }


class HostedGame:
    """The game of one connection. It starts at the first reset, so a client that only asks costs nothing."""

    def __init__(self, offer: Offer, pictures: bool) -> None:
        self._offer, self._interface, self._pictures = offer, offer.interface, pictures
        self._check = ObservationCheck(offer.interface)
        self._game: Any = None
        action_leaves = leaves(self._interface.action_space, "action")
        self._boxes = [leaf for leaf in action_leaves if isinstance(leaf.space, spaces.Box)]

    def answer(self, request: Message) -> Message:
        operation = field(request, "op", str)
        if operation not in _HANDLERS:
            raise Malformed(unknown_name("op", printable(operation), _HANDLERS))
        if self._game is None and operation != "reset":
            raise Malformed(f"'reset' must come before {operation!r}")
        return _HANDLERS[operation](self, request)

    def close(self) -> None:
        if self._game is not None:
            self._game.env.close()

    def _reset(self, request: Message) -> Message:
        if (seed := field(request, "seed", int)) < 0:
            raise Malformed(f"'seed' cannot be {seed}")
        self._game = self._game or ReplayableEnv(self._offer.make(self._pictures), self._interface)
        self._game.reset(seed if field(request, "reseed", bool, True) else None)
        return self._observe()

    def _step(self, request: Message) -> Message:
        if self._game.is_over:
            raise Malformed("the episode is over, so 'reset' must come first")
        reward, terminated, truncated = self._game.step(self._action(field(request, "action", object)))
        numbers = {key: float(value) for key, value in self._game.info.items() if _is_signal(key, value)}
        outcome = {"reward": reward, "terminated": terminated, "truncated": truncated}
        return self._observe(terminated) | outcome | ({"info": numbers} if numbers else {})

    def _action(self, written: Any) -> Any:
        action = read_value(self._interface.action_space, written, "action")
        with reading("action"):
            for leaf in self._boxes:
                check_bounds(leaf.space, leaf.pick(action))
        return action

    def _render(self, request: Message) -> Message:
        if self._game.env.render_mode != "rgb_array":
            raise Malformed("'render' needs a game that draws, and a hello that asks for pictures")
        picture = as_picture(self._game.env.render())
        return {"height": picture.shape[0], "width": picture.shape[1], "pixels": picture.tobytes()}

    def _get_state(self, request: Message) -> Message:
        game = self._game
        if hasattr(game.env, "get_state"):
            state = {"own": game.env.get_state(), "generator": game.generator.state, "over": game.is_over}
        elif game.actions is None:
            return {"state": None}
        else:
            state = {"start": game.start, "actions": pack(game.actions), "seen": pack(self._observation)}
        return {"state": write_state({"format": _STATE_FORMAT, **state})}

    def _set_state(self, request: Message) -> Message:
        with reading("state"):
            state = read_state(field(request, "state", dict))
            if state["format"] != _STATE_FORMAT:
                raise Malformed(f"only format {_STATE_FORMAT} is known")
            if "own" not in state:
                self._play_again(state["start"], unpack(state["actions"]), state["seen"])
                return {}
            self._game.env.set_state(state["own"])
            self._game.generator.state, self._game.is_over = state["generator"], bool(state["over"])
        return {}

    def _play_again(self, start: dict[str, Any], actions: list[Any], seen: bytes) -> None:
        if len(actions) > ReplayableEnv.MAX_STEPS:
            raise Malformed(f"it may hold at most {ReplayableEnv.MAX_STEPS:,} actions")
        has_lasted = self._game.play_again(start, list(map(self._action, actions)))
        if not has_lasted or pack(self._observe(self._game.is_over)["observation"]) != seen:
            raise GameCrashed("the same start and actions have led to another state")

    def _observe(self, terminated: bool = False) -> Message:
        observation, mask = self._game.observation, self._game.mask
        self._check(self._interface.encode([observation], [mask]), np.array([terminated]))
        self._observation = write_observation(self._interface.observation_space, observation)
        return {"observation": self._observation} | ({} if mask is None else {"mask": mask.tobytes()})


def _is_signal(key: Any, value: Any) -> bool:
    return isinstance(key, str) and isinstance(value, Real | np.bool_) and math.isfinite(value)


_HANDLERS = {
    "reset": HostedGame._reset,
    "step": HostedGame._step,
    "render": HostedGame._render,
    "get_state": HostedGame._get_state,
    "set_state": HostedGame._set_state,
}
