"""The steps that Q-learning draws from. Each observation has one slot, and slots link up into episodes."""

from typing import Any, NamedTuple

import numpy as np
import torch

from gameagents.envs.batch import put, take
from gameagents.envs.interface import Arrays
from gameagents.envs.stepper import Step
from gameagents.learners.sum_tree import SumTree
from gameagents.storage.replay_file import Steps

COPIES_WHEN_SAVING = 3  # the memory, the bytes of its arrays, and the content of the checkpoint
_BOOKKEEPING_BYTES = 33  # a slot: two links, a reward, a discount and its share of the sum tree


def slot_bytes(observation: Arrays, actions: Arrays) -> int:
    return sum(array[0].nbytes for array in (*observation.values(), *actions.values())) + _BOOKKEEPING_BYTES


class Returns(NamedTuple):
    """The target of a step is `reward + discount * the value of the observation in slot`."""

    reward: np.ndarray
    discount: np.ndarray
    slot: np.ndarray


class ReplayBuffer:
    """The first `kept` slots are for demonstrations. The next `size` are a ring, which drops the oldest.

    A slot holds an observation, and the step taken from it if there was one. At either end of an episode
    its link leads to itself. `history` is the number of earlier observations that a step needs.
    `observation` and `actions` are one row each, and give the shapes and types.
    """

    def __init__(
        self, observation: Arrays, actions: Arrays, size: int, kept: int, discount: float, history: int
    ) -> None:
        self.size, self.kept, self._discount, self._history = size, kept, discount, history
        self.observations, self.actions = (
            {key: np.zeros((kept + size, *array.shape[1:]), array.dtype) for key, array in group.items()}
            for group in (observation, actions)
        )
        self._previous, self._next = np.zeros((2, kept + size), np.int64)
        self._reward = np.zeros(kept + size, np.float32)
        # What the rest of a return is multiplied by: the discount, 0 at game over, or 1 without a step.
        self._carry = np.zeros(kept + size, np.float32)
        self.priorities = SumTree(kept + size)
        """0 where there is nothing to learn from."""
        self._highest_priority = 1.0
        self._kept_so_far = self._written = 0
        self._latest = np.zeros(0, np.int64)  # for each game, the slot of what it shows now

    def keep(self, steps: Steps, final_observation: Arrays, terminated: bool) -> np.ndarray:
        """Add an episode for good, and give its slots: one for each step, and one more."""
        slots = self._kept_so_far + np.arange(len(steps.reward) + 1)
        self._kept_so_far += len(slots)
        self._show(slots[:-1], steps.observation)
        self._show(slots[-1:], final_observation)
        self._act(slots[:-1], steps.actions, steps.reward)
        self._link(slots[:-1], slots[1:])
        self._carry[slots[-2]] *= not terminated
        self.priorities.set(slots[:-1], self._highest_priority * ~steps.skipped)
        return slots

    def add(self, starts: np.ndarray, before: Arrays, actions: Arrays, step: Step, after: Arrays) -> None:
        """Add one step of each game. `before` and `starts` are as the `Stepper` had them before it."""
        if len(self._latest) != len(starts):
            self._latest = np.zeros(len(starts), np.int64)
        played = ~step.void
        if (starting := played & starts).any():
            self._latest[starting] = self._append(take(before, starting))
        slots = self._latest[played]
        self._act(slots, take(actions, played), step.reward[played])
        self._carry[self._latest[played & step.terminated]] = 0
        self.priorities.set(slots, self._highest_priority)
        continues = played & ~step.terminated
        following = take(after, continues)
        if (cut_short := continues & step.truncated).any():
            put(following, cut_short[continues], take(step.final_observation, cut_short[step.ended]))
        earlier, self._latest[continues] = self._latest[continues], self._append(following)
        self._link(earlier, self._latest[continues])

    def draw(self, count: int) -> np.ndarray:
        """Slots, one from each of `count` equal parts of the total priority."""
        offsets = torch.rand(count, dtype=torch.float64).numpy()
        return self.priorities.find((np.arange(count) + offsets) / count)

    def draw_evenly(self, count: int) -> np.ndarray:
        """Slots with something to learn from, whatever their priorities. It is quicker than `draw`."""
        slots = torch.randint(self.kept + min(self._written, self.size), (count,)).numpy()
        is_empty = self.priorities.weights[slots] == 0
        if is_empty.any():
            others = slots[~is_empty] if not is_empty.all() else self.draw(count)
            slots[is_empty] = np.resize(others, is_empty.sum())
        return slots

    def prioritize(self, slots: np.ndarray, priorities: np.ndarray) -> None:
        self.priorities.set(slots, priorities)
        self._highest_priority = max(self._highest_priority, float(priorities.max()))

    def returns(self, slots: np.ndarray, steps: int) -> Returns:
        """Over so many steps, or as many as are known of the episode."""
        reward, discount = np.zeros(len(slots), np.float32), np.ones(len(slots), np.float32)
        for _ in range(steps):
            reward += discount * self._reward[slots]
            discount *= self._carry[slots]
            slots = self._next[slots]
        return Returns(reward, discount, slots)

    def trail(self, slots: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """The history of `slots` and then themselves, each with whether it starts its episode."""
        trail = []
        for _ in range(self._history + 1):
            previous = self._previous[slots]
            trail.append((slots, previous == slots))
            slots = previous
        return trail[::-1]

    def get_state(self) -> dict[str, Any]:
        used = slice(self.kept + min(self._written, self.size))
        columns = [take(group, used) for group in self._columns()]
        counts = {name: getattr(self, f"_{name}") for name in _SAVED}
        return {"columns": columns, "priorities": self.priorities.weights[used], **counts}

    def set_state(self, state: dict[str, Any]) -> None:
        used = np.arange(len(state["priorities"]))
        for group, saved in zip(self._columns(), state["columns"], strict=True):
            put(group, used, saved)
        self.priorities.set(used, state["priorities"])
        for name in _SAVED:
            setattr(self, f"_{name}", state[name])

    def _columns(self) -> list[Arrays]:
        links: Arrays = {"previous": self._previous, "next": self._next}
        links |= {"reward": self._reward, "carry": self._carry}
        return [self.observations, self.actions, links]

    def _append(self, observation: Arrays) -> np.ndarray:
        places = self._written + np.arange(len(next(iter(observation.values()))))
        self._written += len(places)
        slots = self.kept + places % self.size
        if self._written > self.size:
            # The steps that have a dropped observation in their history go with it.
            dropped = [slots[places >= self.size]]
            for _ in range(self._history):
                dropped.append(self._next[dropped[-1]])
            self.priorities.set(np.concatenate(dropped), 0.0)
        self._show(slots, observation)
        return slots

    def _show(self, slots: np.ndarray, observation: Arrays) -> None:
        put(self.observations, slots, observation)
        self._previous[slots] = self._next[slots] = slots
        self._reward[slots], self._carry[slots] = 0, 1

    def _act(self, slots: np.ndarray, actions: Arrays, reward: np.ndarray) -> None:
        put(self.actions, slots, actions)
        self._reward[slots], self._carry[slots] = reward, self._discount

    def _link(self, earlier: np.ndarray, later: np.ndarray) -> None:
        self._next[earlier], self._previous[later] = later, earlier


_SAVED = ("highest_priority", "written", "latest")
