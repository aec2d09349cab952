"""Connects an agent and its games to a replay buffer: what goes in, and what the network gets back."""

from typing import Any

import numpy as np

from gameagents.agents.policy_agent import LAST_ACTION, PolicyAgent, to_arrays
from gameagents.envs.batch import blank_actions, blank_observations, take
from gameagents.envs.interface import Arrays
from gameagents.envs.stepper import Stepper
from gameagents.errors import InputError
from gameagents.learners.demonstrations import Demonstration
from gameagents.learners.replay_buffer import COPIES_WHEN_SAVING, ReplayBuffer, slot_bytes
from gameagents.memory import machine_bytes
from gameagents.policy.policy import Tensors
from gameagents.specs import Image

_USUAL_STEPS = 100_000
_USUAL_BYTES = 10**9


class ReplayCollector:
    """Plays the games, and keeps their steps in `buffer`, a `ReplayBuffer` of `size` observations.

    That holds the entries that the network reads, raw but for images being made grey and small.
    The rest of the preprocessing is done on each draw, so it is up to date, and no frame is stored twice.
    """

    def __init__(
        self,
        agent: PolicyAgent,
        games: Stepper,
        size: int | None = None,
        kept: int = 0,
        discount: float = 0.99,
        reward_clip: float | None = None,
        bootstrap_time_limits: bool = True,
    ) -> None:
        self._bootstraps = bootstrap_time_limits
        self._agent, self._games, self._reward_clip = agent, games, reward_clip or np.inf
        entries = agent.interface.observation
        self._images = [key for key in agent.input_keys if isinstance(entries.get(key), Image)]
        self._frames = agent.blank_memory(games.batch.size)
        observation = self._stored(blank_observations(agent.interface, 1))
        actions = blank_actions(agent.interface.action, 1)
        history = max(agent.preprocessor.history, LAST_ACTION in self._frames)
        size = self._checked_size(size, kept, slot_bytes(observation, actions), history)
        self.buffer = ReplayBuffer(observation, actions, size, kept, discount, history)

    def look(self) -> Tensors:
        """The network's inputs in the games. Call it once before each `play`."""
        frames = self._agent.wiped(self._frames, self._games.starts)
        observation = self._agent.tensors(self._games.observation)
        inputs, self._frames = self._agent.perceive(observation, frames, learn=True)
        return inputs

    def play(self, actions: Arrays) -> int:
        """Step the games, and give the number of steps that took place."""
        starts, before = self._games.starts, self._games.observation
        step = self._games.step(actions)
        self._frames = self._after(self._frames, actions)
        if not self._bootstraps:
            step = step._replace(terminated=step.terminated | self._games.timed_out)
        # These are stored only at the ends of episodes, and shrinking them takes time.
        before = self._stored(before) if starts.any() else {}
        final = self._stored(step.final_observation) if step.truncated.any() else {}
        step = step._replace(reward=self._clipped(step.reward), final_observation=final)
        self.buffer.add(starts, before, actions, step, self._stored(self._games.observation))
        return int((~step.void).sum())

    def keep(self, episode: Demonstration) -> None:
        seen, reward = self._stored(episode.steps.observation), self._clipped(episode.steps.reward)
        steps = episode.steps._replace(observation=seen, reward=reward)
        over = episode.ending == "terminated" or (episode.ending == "truncated" and not self._bootstraps)
        slots = self.buffer.keep(steps, self._stored(episode.final_observation), over)
        self.inputs(slots, learn=self._agent.adapts)  # so that pre-training has the standardiser's statistics

    def inputs(self, slots: np.ndarray, learn: bool = False) -> Tensors:
        """The network's inputs for these slots of the buffer."""
        agent, frames = self._agent, self._agent.blank_memory(len(slots))
        for earlier, starts in self.buffer.trail(slots):
            stored = agent.tensors(take(self.buffer.observations, earlier))
            frames = agent.wiped(frames, starts)
            inputs, frames = agent.preprocessor(stored, frames, learn and earlier is slots, shrunk=True)
            if earlier is not slots and LAST_ACTION in frames:
                frames = self._after(frames, take(self.buffer.actions, earlier))
        return inputs | agent.recalled(frames)

    def get_state(self) -> dict[str, Any]:
        return {"memory": self.buffer.get_state(), "frames": self._frames}

    def set_state(self, state: dict[str, Any]) -> None:
        self.buffer.set_state(state["memory"])
        for key, frames in state["frames"].items():
            if len(frames) == self._games.batch.size:  # else the games start afresh
                self._frames[key] = frames.to(self._agent.device)

    def _after(self, frames: Tensors, actions: Arrays) -> Tensors:
        return self._agent.after(frames, self._agent.tensors(actions)) if LAST_ACTION in frames else frames

    def _stored(self, observation: Arrays) -> Arrays:
        read = {key: observation[key] for key in self._agent.input_keys}
        images = {key: read[key] for key in self._images}
        return read | to_arrays(self._agent.preprocessor.shrink(self._agent.tensors(images)))

    def _clipped(self, reward: np.ndarray) -> np.ndarray:
        return reward.clip(-self._reward_clip, self._reward_clip)

    def _checked_size(self, size: int | None, kept: int, bytes_a_slot: int, history: int) -> int:
        setting, games = f"{self._agent.config.learner.name}.memory_steps", self._games.batch.size
        # A game takes up to two slots a step, and needs its latest steps with their history.
        least = 2 * games * (history + 2)
        if size is None:
            size = max(least, min(_USUAL_STEPS, _USUAL_BYTES // bytes_a_slot))
        if size < least:
            raise InputError(f"{setting} must be at least {least:,} for {games:,} games, not {size:,}")
        needed, available = (kept + size) * bytes_a_slot, machine_bytes()
        if COPIES_WHEN_SAVING * needed > available:
            demonstrations = f" and {kept:,} of demonstrations" if kept else ""
            raise InputError(
                f"{setting}: {size:,} steps{demonstrations}, of {bytes_a_slot:,} bytes each, take "
                f"{needed / 1e9:,.1f} GB, and {COPIES_WHEN_SAVING} times that while they are saved. "
                f"This machine has {available / 1e9:,.1f} GB, enough for "
                f"{available // COPIES_WHEN_SAVING // bytes_a_slot:,} steps in all."
            )
        return size
