"""Batches over natively batched games."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from gameagents.envs.batch import Batch, Outcome, Seeds, State, put, take
from gameagents.envs.batched import BatchedEnv
from gameagents.envs.checks import batch_rewards
from gameagents.envs.interface import Arrays
from gameagents.envs.seats import interface_of
from gameagents.envs.signals import add_signals, read_signals
from gameagents.envs.spaces import attribute


class _VectorBatch(Batch):
    def __init__(self, env: Any, signals: Sequence[str] = ()) -> None:
        self.env, self._signals = env, signals
        self.size = env.num_envs
        self.interface = interface_of(env)

    def get_state(self) -> State | None:
        return {"own": self.env.get_state()} if hasattr(self.env, "get_state") else None

    def set_state(self, state: State) -> bool:
        self.env.reset(seed=0)
        attribute(self.env, "set_state")(state["own"])
        return True

    def close(self) -> None:
        self.env.close()


class NativeBatch(_VectorBatch):
    """A `BatchedEnv`, which already works on subsets of its games."""

    env: BatchedEnv
    _has_signals = True

    def reset(self, games: np.ndarray, seeds: Seeds = None) -> Arrays:
        if seeds is not None:
            self.env.seed_games(games, np.array(seeds, np.uint64))
        self.env.reset_games(games)
        return self.interface.encode_batch(self.env.observe(games), len(games))

    def step(self, games: np.ndarray, actions: Arrays) -> Outcome:
        reward, terminated, truncated = self.env.step_games(games, self.interface.action_batch(actions))
        observation = self.interface.encode_batch(self.env.observe(games), len(games))
        flags = np.array(terminated, bool), np.array(truncated, bool), np.zeros(len(games), bool)
        signals = {}
        if self._has_signals:  # A batch gives the same keys at every step, and asking for them takes time.
            signals = read_signals(self.env.step_info(games), self._signals, len(games))
            self._has_signals = bool(signals)
        return Outcome(observation, batch_rewards(reward, len(games)), *flags, signals)

    def observe_as(self, other: Batch) -> Arrays | None:
        state = other.get_state() if isinstance(other, NativeBatch) else None
        if state is None:
            return None
        attribute(self.env, "set_state")(state["own"])
        return self.interface.encode_batch(self.env.observe(np.arange(self.size)), self.size)

    def draw(self, game: int) -> np.ndarray | None:
        return None if type(self.env).draw is BatchedEnv.draw else self.env.draw(game)


class LockstepBatch(_VectorBatch):
    """Any other `VectorEnv`. All its games step together, so it serves for training only.

    In next-step mode, the step that the environment spends on resetting is reported as void.
    """

    def __init__(self, env: VectorEnv, signals: Sequence[str] = ()) -> None:
        super().__init__(env, signals)
        self._mode = AutoresetMode(env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
        self._current: Arrays = {}
        self._resetting = np.zeros(self.size, bool)

    def reset(self, games: np.ndarray, seeds: Seeds = None) -> Arrays:
        if seeds is not None:
            self._resetting[:] = False
            self._current = self._encode(*self.env.reset(seed=int(seeds[0])))
        elif self._mode is AutoresetMode.DISABLED:
            chosen = np.isin(np.arange(self.size), games)
            self._current = self._encode(*self.env.reset(options={"reset_mask": chosen}))
        return take(self._current, games)

    def step(self, games: np.ndarray, actions: Arrays) -> Outcome:
        played = self.interface.action_batch(actions)
        observations, reward, terminated, truncated, info = self.env.step(played)
        self._current = self._encode(observations, info)
        flags = np.array(terminated, bool), np.array(truncated, bool), self._resetting
        signals = read_signals(info, self._signals, self.size)
        outcome = Outcome(take(self._current, games), batch_rewards(reward, len(games)), *flags, signals)
        ended = outcome.terminated | outcome.truncated
        if self._mode is AutoresetMode.NEXT_STEP:
            self._resetting = ended
            for key in self.interface.mask_shapes:
                self._current[key][ended] = True
        elif self._mode is AutoresetMode.SAME_STEP and ended.any():
            for values in signals.values():
                values[ended] = 0
            add_signals(signals, self.size, games, read_signals(info["final_info"], self._signals, self.size))
            finals = list(info["final_obs"][ended])
            put(outcome.observation, ended, self.interface.encode(finals, [None] * len(finals)))
        return outcome

    def get_state(self) -> State | None:
        state = super().get_state()
        return state and {**state, "resetting": self._resetting}

    def set_state(self, state: State) -> bool:
        self._resetting = state["resetting"]
        return super().set_state(state)

    def draw(self, game: int) -> None:
        return None

    def _encode(self, observations: Any, info: dict[str, Any]) -> Arrays:
        mask = self.interface.outside_mask(self.env, info, (self.size,))
        arrays = self.interface.encode_batch(observations, self.size, mask)
        return {key: array.copy() for key, array in arrays.items()}
