"""A batch of plain Gymnasium environments, stepped in turn."""

import contextlib
import logging
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np

from gameagents.envs.batch import Batch, Outcome, RestartBudget, Seeds, State, blank_observations, put
from gameagents.envs.checks import one_reward
from gameagents.envs.interface import Arrays, Interface
from gameagents.envs.masks import MASK_KEYS
from gameagents.envs.spaces import attribute
from gameagents.errors import GameCrashed, game_fault
from gameagents.seeds import derive_seed

_MAX_REPEATED_STEPS = 20_000
_log = logging.getLogger(__name__)


class _Slot:
    """One environment, and how its episode came about: a way to save games that cannot save themselves."""

    def __init__(self, env: gymnasium.Env) -> None:
        self.env = env
        self.last_seed = 0
        self.needs_seed = False
        self.start: dict[str, Any] = {}
        self.actions: list[Any] | None = []
        self.latest: tuple[Any, Any] = (None, None)


class EnvList(Batch):
    def __init__(
        self,
        make: Callable[[], gymnasium.Env],
        size: int,
        interface: Interface | None = None,
        *,
        max_restarts: int = 3,
        first_index: int = 0,
    ) -> None:
        self.size = size
        self._make = make
        self._first_index = first_index
        self._restarts = RestartBudget(max_restarts)
        self._has_warned = False
        self._slots: list[_Slot] = []
        try:
            for _ in range(size):
                self._slots.append(_Slot(make()))
            self.interface = interface or Interface.of(self._slots[0].env)
        except (Exception, SystemExit) as error:  # noqa: BLE001 - raised again, with its place
            self.close()
            raise game_fault(f"environment {first_index + len(self._slots) % size}", error) from None

    def reset(self, games: np.ndarray, seeds: Seeds = None) -> Arrays:
        for row, game in enumerate(games.tolist()):
            while True:
                try:
                    self._reset_slot(self._slots[game], None if seeds is None else int(seeds[row]))
                    break
                except Exception as error:  # noqa: BLE001 - raised again unless the game only crashed
                    self._recover(game, error)
        return self._encode([self._slots[game] for game in games])

    def step(self, games: np.ndarray, actions: Arrays) -> Outcome:
        reward = np.zeros(len(games))
        terminated, truncated, void = np.zeros((3, len(games)), bool)
        for row, (game, action) in enumerate(
            zip(games.tolist(), self.interface.actions(actions), strict=True)
        ):
            try:
                reward[row], terminated[row], truncated[row] = self._step_slot(self._slots[game], action)
            except Exception as error:  # noqa: BLE001 - raised again unless the game only crashed
                self._recover(game, error)
                void[row] = True
        for game in games[terminated | truncated].tolist():
            self._restarts.renew(self._first_index + game)
        slots = [self._slots[game] for game in games[~void].tolist()]
        if not void.any():
            return Outcome(self._encode(slots), reward, terminated, truncated, void)
        observation = blank_observations(self.interface, len(games))
        if slots:
            put(observation, ~void, self._encode(slots))
        return Outcome(observation, reward, terminated, truncated, void)

    def get_state(self) -> State | None:
        states = []
        for slot in self._slots:
            state = {"last_seed": slot.last_seed, "generator": _generator(slot.env).state}
            if hasattr(slot.env, "get_state"):
                state["own"] = slot.env.get_state()
            elif slot.actions is None:
                return None
            else:
                state["start"] = slot.start
                state["actions"] = self.interface.encode_actions(slot.actions) if slot.actions else {}
                state["observation"] = self._encode([slot])
            states.append(state)
        return {"envs": states}

    def set_state(self, state: State) -> bool:
        for game, (slot, saved) in enumerate(zip(self._slots, state["envs"], strict=True)):
            try:
                if not self._restore(slot, saved):
                    return False
            except Exception as error:  # noqa: BLE001 - raised again unless the game only crashed
                self._recover(game, error)
                return False
        return True

    def observe_as(self, other: Batch) -> Arrays | None:
        env = self._slots[0].env
        if not (isinstance(other, EnvList) and hasattr(env, "observe") and hasattr(env, "set_state")):
            return None
        for slot, source in zip(self._slots, other._slots, strict=True):
            attribute(slot.env, "set_state")(attribute(source.env, "get_state")())
            slot.latest = attribute(slot.env, "observe")(), self.interface.outside_mask(slot.env, {})
        return self._encode(self._slots)

    def draw(self, game: int) -> np.ndarray | None:
        env = self._slots[game].env
        return np.array(env.render()) if env.render_mode == "rgb_array" else None

    def close(self) -> None:
        with contextlib.ExitStack() as closing:
            while self._slots:
                closing.callback(self._slots.pop().env.close)

    def _reset_slot(self, slot: _Slot, seed: int | None) -> None:
        if seed is None and slot.needs_seed:
            seed = derive_seed(slot.last_seed, "restart")
        if seed is None:
            slot.start = {"generator": _generator(slot.env).state}
        else:
            slot.start, slot.last_seed = {"seed": seed}, seed
        observation, info = slot.env.reset(seed=seed)
        slot.latest = observation, self._mask(slot, info, ended=False)
        slot.actions, slot.needs_seed = [], False

    def _step_slot(self, slot: _Slot, action: Any) -> tuple[Any, bool, bool]:
        observation, reward, terminated, truncated, info = slot.env.step(action)
        slot.latest = observation, self._mask(slot, info, ended=terminated or truncated)
        if slot.actions is not None and len(slot.actions) < _MAX_REPEATED_STEPS:
            slot.actions.append(action)
        else:
            slot.actions = None
        return one_reward(reward), terminated, truncated

    def _mask(self, slot: _Slot, info: dict[str, Any], ended: bool) -> Any:
        mask = self.interface.outside_mask(slot.env, info)
        if not (ended or self._has_warned) and (doubt := self._doubt_about(mask, info)):
            self._has_warned = True
            _log.warning(doubt)
        return mask

    def _doubt_about(self, mask: Any, info: dict[str, Any]) -> str | None:
        if mask is None and self.interface.mask_is_outside:
            return "The game has left its mask out at a step, so every action counts as legal there."
        if not self.interface.mask_shapes and info and not info.keys().isdisjoint(MASK_KEYS):
            return (
                "The mask in the game's info is not used. It must be in the info of reset() too, and "
                "a game that declares an action_spec must put it in the observation."
            )
        return None

    def _restore(self, slot: _Slot, saved: State) -> bool:
        self._reset_slot(slot, saved["last_seed"])
        if "own" in saved:
            attribute(slot.env, "set_state")(saved["own"])
            _generator(slot.env).state = saved["generator"]
            return True
        if "generator" in saved["start"]:
            _generator(slot.env).state = saved["start"]["generator"]
            self._reset_slot(slot, None)
        for action in self.interface.actions(saved["actions"]) if saved["actions"] else ():
            if any(self._step_slot(slot, action)[1:]):
                return False
        observation = self._encode([slot])
        return all(np.array_equal(observation[key], array) for key, array in saved["observation"].items())

    def _recover(self, game: int, error: Exception) -> None:
        index, slot = self._first_index + game, self._slots[game]
        if not isinstance(error, GameCrashed):
            raise game_fault(f"environment {index}", error) from None
        slot.env.close()
        _log.warning(self._restarts.spend(index, error))
        slot.env, slot.needs_seed = self._make(), True

    def _encode(self, slots: list[_Slot]) -> Arrays:
        return self.interface.encode([slot.latest[0] for slot in slots], [slot.latest[1] for slot in slots])


def _generator(env: gymnasium.Env) -> np.random.BitGenerator:
    return env.unwrapped.np_random.bit_generator
