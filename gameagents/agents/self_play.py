"""Self-play: earlier copies of the learner play the other side."""

from collections import deque
from typing import Any

import torch

from gameagents.agents.base import Agent
from gameagents.agents.building import build_agent
from gameagents.config.resolution import Config
from gameagents.envs.interface import Arrays

SELF = "self"


class PastSelves:
    """Copies of the learner. After each update, a random one of them takes over the other side."""

    def __init__(self, learner: Agent, config: Config) -> None:
        self.agent = build_agent(learner.interface, config)
        self._learner = learner
        self._settings = config.section("opponent")
        self._copies: deque[Arrays] = deque(maxlen=self._settings.copies)
        self._copied_at = -self._settings.copy_every_steps
        self.after_update(0)

    def after_update(self, steps: int) -> None:
        if steps - self._copied_at >= self._settings.copy_every_steps:
            self._copies.append({name: array.copy() for name, array in self._learner.weights().items()})
            self._copied_at = steps
        self._chosen = int(torch.randint(len(self._copies), ()))
        self.agent.load_weights(self._copies[self._chosen])

    def get_state(self) -> dict[str, Any]:
        return {"copies": list(self._copies), "copied_at": self._copied_at, "chosen": self._chosen}

    def set_state(self, state: dict[str, Any]) -> None:
        self._copies = deque(state["copies"], self._settings.copies)
        self._copied_at, self._chosen = state["copied_at"], state["chosen"]
        self.agent.load_weights(self._copies[self._chosen])
