"""A federated client. Its observations and gradients stay with it."""

from typing import Any, NamedTuple

import numpy as np
import torch

from gameagents.config.resolution import Config
from gameagents.envs.interface import Arrays
from gameagents.learners.base import Advance
from gameagents.training.federated.messages import Codec
from gameagents.training.remote_trainer import RemoteTrainer


class Round(NamedTuple):
    """What the server tells a client that is to take part."""

    whole: bytes | None
    """The server's weights; or None, if `changes` lead to them from those that the client last had."""
    changes: list[bytes]
    updates: int
    clients: int
    """How many take part."""
    steps: int
    """Of all clients, so far."""
    progress: float
    seed: int


class Report(NamedTuple):
    change: bytes
    advances: list[Advance]


class Client(RemoteTrainer):
    def __init__(
        self,
        config: Config,
        games_seed: int,
        weights: Arrays,
        generators: dict[str, torch.Tensor] | None,
        codec: Codec,
    ) -> None:
        super().__init__(config, games_seed, weights, generators)
        self._codec = codec
        self._servers_weights: Arrays = {}

    def greet(self) -> None:
        """A first call builds the client, and so shows any fault in its settings."""

    def take_part(self, orders: Round) -> Report:
        if orders.whole is not None:
            self._servers_weights = self._codec.from_whole(orders.whole)
        for change in orders.changes:
            self._servers_weights = self._codec.changed(self._servers_weights, change)
        self.agent.load_weights(self._servers_weights)
        advances = self._train(orders)
        random = np.random.default_rng(orders.seed)
        return Report(self._codec.change(self._servers_weights, self.agent.weights(), random), advances)

    def _train(self, orders: Round) -> list[Advance]:
        """Within a round, the client reckons that the others take as many steps as it does."""
        advances: list[Advance] = []
        steps, budget = orders.steps, self.config.run.steps
        while len(advances) < orders.updates and not (advances and budget and steps >= budget):
            progress = min(1.0, steps / budget) if budget else orders.progress
            advances.append(self.advance(progress, steps))
            steps += advances[-1].steps * orders.clients
        return advances

    def get_state(self, with_games: bool = True) -> dict[str, Any]:
        return {**super().get_state(with_games), "servers_weights": self._servers_weights}

    def set_state(self, state: dict[str, Any], steps: int) -> None:
        super().set_state(state, steps)
        self._servers_weights = state["servers_weights"]
