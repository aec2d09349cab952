"""A batch of plain Gymnasium environments, stepped in turn."""

import contextlib
import logging
from collections.abc import Callable, Sequence

import gymnasium
import numpy as np

from gameagents.envs.batch import Batch, Outcome, Seeds, State, blank_observations, put
from gameagents.envs.interface import Arrays, Interface
from gameagents.envs.masks import MASK_KEYS
from gameagents.envs.replayable import ReplayableEnv
from gameagents.envs.seats import interface_of
from gameagents.envs.signals import add_signals, read_signals
from gameagents.envs.spaces import attribute
from gameagents.errors import GameCrashed, game_fault
from gameagents.processes.supervisor import RestartBudget
from gameagents.seeds import derive_seed

_log = logging.getLogger(__name__)


class EnvList(Batch):
    def __init__(
        self,
        make: Callable[[], gymnasium.Env],
        size: int,
        interface: Interface | None = None,
        max_restarts: int = 3,
        signals: Sequence[str] = (),
        first_index: int = 0,
    ) -> None:
        self.size, self._make, self._signals, self._first_index = size, make, signals, first_index
        self._restarts = RestartBudget(max_restarts)
        self._last_seeds, self._needs_seed, self._has_warned = [0] * size, [False] * size, False
        envs: list[gymnasium.Env] = []
        try:
            with contextlib.ExitStack() as on_failure:
                for _ in range(size):
                    envs.append(on_failure.enter_context(contextlib.closing(make())))
                self.interface = interface or interface_of(envs[0])
                on_failure.pop_all()
        except (Exception, SystemExit) as error:  # noqa: BLE001 - raised again, with its place
            raise game_fault(f"environment {first_index + len(envs) % size}", error) from None
        self._slots = [ReplayableEnv(env, self.interface) for env in envs]

    def reset(self, games: np.ndarray, seeds: Seeds = None) -> Arrays:
        for row, game in enumerate(games.tolist()):
            while True:
                try:
                    self._reset(game, None if seeds is None else int(seeds[row]))
                    break
                except Exception as error:  # noqa: BLE001 - raised again unless the game only crashed
                    self._recover(game, error)
        return self._encode([self._slots[game] for game in games])

    def step(self, games: np.ndarray, actions: Arrays) -> Outcome:
        reward = np.zeros(len(games))
        signals: Arrays = {}
        terminated, truncated, void = np.zeros((3, len(games)), bool)
        for row, action in enumerate(self.interface.actions(actions)):
            slot = self._slots[game := int(games[row])]
            try:
                reward[row], terminated[row], truncated[row] = slot.step(action)
                if slot.info or self._signals:
                    add_signals(signals, len(games), [row], read_signals(slot.info, self._signals))
            except Exception as error:  # noqa: BLE001 - raised again unless the game only crashed
                self._recover(game, error)
                void[row] = True
        self._restarts.renew((self._first_index + games[terminated | truncated]).tolist())
        slots = [self._slots[game] for game in games[~void].tolist()]
        if not void.any():
            return Outcome(self._encode(slots), reward, terminated, truncated, void, signals)
        observation = blank_observations(self.interface, len(games))
        if slots:
            put(observation, ~void, self._encode(slots))
        return Outcome(observation, reward, terminated, truncated, void, signals)

    def get_state(self) -> State | None:
        states = []
        for slot, last_seed in zip(self._slots, self._last_seeds, strict=True):
            state: State = {"last_seed": last_seed, "generator": slot.generator.state}
            if hasattr(slot.env, "get_state"):
                state["own"] = slot.env.get_state()
            elif slot.actions is None:
                return None
            else:
                actions = self.interface.encode_actions(slot.actions) if slot.actions else {}
                state |= {"start": slot.start, "actions": actions, "observation": self._encode([slot])}
            states.append(state)
        return {"envs": states}

    def set_state(self, state: State) -> bool:
        for game, saved in zip(range(self.size), state["envs"], strict=True):
            try:
                if not self._restore(game, saved):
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
            slot.show(attribute(slot.env, "observe")(), {})
        return self._encode(self._slots)

    def draw(self, game: int) -> np.ndarray | None:
        env = self._slots[game].env
        return np.array(env.render()) if env.render_mode == "rgb_array" else None

    def as_text(self, game: int) -> str | None:
        describe = attribute(self._slots[game].env, "as_text")
        return describe and describe()

    def close(self) -> None:
        with contextlib.ExitStack() as closing:
            while self._slots:
                closing.callback(self._slots.pop().env.close)

    def _reset(self, game: int, seed: int | None) -> None:
        if seed is None and self._needs_seed[game]:
            seed = derive_seed(self._last_seeds[game], "restart")
        if seed is not None:
            self._last_seeds[game] = seed
        self._slots[game].reset(seed)
        self._needs_seed[game] = False

    def _restore(self, game: int, saved: State) -> bool:
        slot = self._slots[game]
        self._reset(game, saved["last_seed"])
        if "own" in saved:
            attribute(slot.env, "set_state")(saved["own"])
            slot.generator.state = saved["generator"]
            return True
        actions = self.interface.actions(saved["actions"]) if saved["actions"] else ()
        if not slot.play_again(saved["start"], actions) or slot.is_over:
            return False
        observation = self._encode([slot])
        return all(np.array_equal(observation[key], array) for key, array in saved["observation"].items())

    def _recover(self, game: int, error: Exception) -> None:
        index, slot = self._first_index + game, self._slots[game]
        if not isinstance(error, GameCrashed):
            raise game_fault(f"environment {index}", error) from None
        slot.env.close()
        self._restarts.spend(index, error)
        slot.env, self._needs_seed[game] = self._make(), True

    def _encode(self, slots: list[ReplayableEnv]) -> Arrays:
        if not self._has_warned and (doubt := self._doubt_about_masks(slots)):
            self._has_warned = True
            _log.warning(doubt)
        return self.interface.encode([slot.observation for slot in slots], [slot.mask for slot in slots])

    def _doubt_about_masks(self, slots: list[ReplayableEnv]) -> str | None:
        if self.interface.mask_is_outside and any(slot.mask is None and not slot.is_over for slot in slots):
            return "The game has left its mask out at a step, so every action counts as legal there."
        if not self.interface.mask_shapes and any(key in slot.info for slot in slots for key in MASK_KEYS):
            return (
                "The mask in the game's info is not used. It must be in the info of reset() too, and "
                "a game that declares an action_spec must put it in the observation."
            )
        return None
