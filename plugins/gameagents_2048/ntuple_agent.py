"""The agent that plays by an n-tuple network."""

from typing import Any

import numpy as np

from gameagents import InputError
from gameagents.agents import Agent, Player
from gameagents_2048.ntuple_network import NTupleNetwork

Arrays = dict[str, np.ndarray]


class NTupleAgent(Agent):
    """It always makes the move with the highest value."""

    has_memory = False

    def __init__(self, interface: Any, config: Any) -> None:
        super().__init__(interface, config)
        with config.located():
            if config.model.name != "ntuple":
                raise InputError(
                    f"run.learner: {config.learner.name} trains only the model 'ntuple', not "
                    f"{config.model.name!r}. Start from configs/2048/ntuple.gin."
                )
            self.network = NTupleNetwork(interface.observation, interface.action, **config.settings("ntuple"))

    def player(self, games: int, greedy: bool = False) -> Player:
        return _NTuplePlayer(self.network)

    def weights(self) -> Arrays:
        return self.network.weights()

    def load_weights(self, weights: Arrays) -> None:
        for name, table in self.network.weights().items():
            table[:] = weights[name]


class _NTuplePlayer(Player):
    def __init__(self, network: NTupleNetwork) -> None:
        self._network = network

    def act(self, games: np.ndarray, observation: Arrays) -> Arrays:
        return {"action": self._network.move_values(observation["board"]).argmax(1)}
