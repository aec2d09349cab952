"""A trainer with an agent and random numbers of its own, so that it does the same in any process."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from gameagents.agents.building import build_agent
from gameagents.config.resolution import Config
from gameagents.devices import (
    choose_device,
    get_generators,
    keep_freed_memory,
    set_generators,
    torch_settings,
)
from gameagents.envs.interface import Arrays
from gameagents.envs.launch import read_interface
from gameagents.processes.hosts import Hosts
from gameagents.processes.process_group import ProcessGroup
from gameagents.seeds import derive_seed
from gameagents.storage.checkpoints import copy_state
from gameagents.training.starting import start_from_saved_agent
from gameagents.training.trainer import Trainer


class RemoteTrainer:
    def __init__(
        self,
        config: Config,
        games_seed: int,
        weights: Arrays,
        generators: dict[str, torch.Tensor] | None = None,
        team: ProcessGroup | None = None,
    ) -> None:
        """Without `generators`, its random numbers follow from `games_seed`."""
        keep_freed_memory()
        self.config, self._device = config, choose_device(config.run.device)
        self._seed = derive_seed(games_seed, "torch")
        self._generators: dict[str, torch.Tensor] | None = None
        with self.own_turn(), config.located():
            self.agent = build_agent(read_interface(config), config)
            start_from_saved_agent(self.agent, config, load=False)
            self.agent.to(self._device, config.run.precision)
            if generators is not None:
                set_generators(self._device, generators)
            self.trainer = Trainer(config, self.agent, Hosts(config.registry.plugin_files), games_seed, team)
        self.trainer.start_from(weights)

    @contextmanager
    def own_turn(self) -> Iterator[None]:
        with torch_settings(self._seed, self._device, self.config.run.threads or 1):
            if self._generators is not None:
                set_generators(self._device, self._generators)
            yield
            self._generators = get_generators(self._device)

    def get_state(self, with_games: bool = True) -> dict[str, Any]:
        """On the CPU, as the process that asks may have no GPU."""
        return copy_state({**self.trainer.get_state(with_games), "generators": self._generators})

    def set_state(self, state: dict[str, Any], steps: int) -> None:
        with self.own_turn():
            self.trainer.set_state(state, steps)
        self._generators = state["generators"]

    def close(self) -> None:
        self.trainer.close()
