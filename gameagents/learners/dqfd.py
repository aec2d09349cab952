"""Deep Q-learning from demonstrations: Hester et al. 2018."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from gameagents.agents.q_agent import ActionValues
from gameagents.errors import InputError
from gameagents.learners.base import Advance
from gameagents.learners.demonstrations import Demonstrations
from gameagents.learners.dqn import DQN, UPDATES_AT_ONCE
from gameagents.limits import Fraction, Natural, NonNegative
from gameagents.policy.policy import Tensors
from gameagents.schedules import Schedule


@dataclass
class DQfD(DQN):
    """The demonstrations stay in the memory for good. Pre-training counts no steps."""

    _: KW_ONLY
    replays: str | Sequence[str] = ()
    pretraining_updates: Natural = 1000
    margin: NonNegative = 0.8
    margin_weight: NonNegative = 1.0
    demonstration_bonus: NonNegative = 0.1
    epsilon: Fraction | Schedule = 0.01
    random_steps: Natural = 0

    def __post_init__(self) -> None:
        self._replays = Demonstrations(self.replays, self.context.agent, "dqfd.replays")
        super().__post_init__()
        for index in range(len(self._replays)):
            self.collector.keep(self._replays.read(index))
        if not self.buffer.priorities.total:
            raise InputError("dqfd.replays: they hold no action that this agent could have taken")

    def kept_slots(self) -> int:
        return self._replays.steps + len(self._replays)

    def advance(self, progress: float) -> Advance:
        if self.updates >= self.pretraining_updates:
            return super().advance(progress)
        for _ in range(min(UPDATES_AT_ONCE, self.pretraining_updates - self.updates)):
            self.update(progress)
        return Advance(0, (), self.pop_metrics(progress))

    def extra_losses(self, slots: np.ndarray, values: ActionValues, actions: Tensors) -> Tensors:
        weights = self.agent.tensors({"weights": self.margin_weight * (slots < self.buffer.kept)})["weights"]
        return {"margin_loss": weights * values.shortfall(actions, self.margin / self.network.value_head.std)}

    def priority_offsets(self, slots: np.ndarray) -> np.ndarray:
        return self.priority_offset + self.demonstration_bonus * (slots < self.buffer.kept)

    def get_state(self) -> dict[str, Any]:
        return {**super().get_state(), "replays": [self._replays.names, self._replays.steps]}

    def set_state(self, state: dict[str, Any]) -> None:
        self._replays.check_unchanged(*state["replays"])
        super().set_state(state)
