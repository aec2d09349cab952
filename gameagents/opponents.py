"""Who plays the other side of a game for two."""

from collections import deque
from typing import Any

import torch

from gameagents.agents import Agent
from gameagents.config.resolution import Config
from gameagents.envs.interface import Arrays, Interface
from gameagents.errors import blamed_on
from gameagents.policy.building import build_agent
from gameagents.storage.agents import BASELINES, check_fit, open_agent

SELF = "self"


def fixed_opponent(name: str, config: Config, interface: Interface) -> Agent:
    """'random', 'scripted', or a saved agent."""
    with config.located(), blamed_on("opponent.player"):
        if name in BASELINES:
            return BASELINES[name](interface, config)
        agent = open_agent(name, config.registry, config.game.name)
        check_fit(agent, interface, config.game.name)
    return agent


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
