"""A trainer with an agent and random numbers of its own, so that it does the same in any process."""

from typing import Any

import torch

from gameagents.agents.building import build_agent
from gameagents.config.resolution import Config
from gameagents.devices import RandomStream, choose_device, keep_freed_memory, set_generators
from gameagents.envs.interface import Arrays
from gameagents.envs.launch import read_interface
from gameagents.learners.base import Advance
from gameagents.processes.hosts import Hosts
from gameagents.processes.process_group import ProcessGroup
from gameagents.seeds import derive_seed
from gameagents.storage.checkpoints import copy_state
from gameagents.training.starting import start_from_saved_agent
from gameagents.training.trainer import Trainer


class RemoteTrainer(Trainer):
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
        device = choose_device(config.run.device)
        self._random = RandomStream(derive_seed(games_seed, "torch"), device, config.run.threads)
        with self._random.active(), config.located():
            agent = build_agent(read_interface(config), config)
            start_from_saved_agent(agent, config, load=False)
            agent.to(device, config.run.precision)
            if generators is not None:
                set_generators(device, generators)
            super().__init__(config, agent, Hosts(config.registry.plugin_files), games_seed, team)
        agent.load_weights(weights)
        if self._past_selves is not None:
            self._past_selves.replace_first_copy()

    def advance(self, progress: float, steps: int) -> Advance:
        with self._random.active():
            return super().advance(progress, steps)

    def get_state(self, with_games: bool = True) -> dict[str, Any]:
        """On the CPU, as the process that asks may have no GPU."""
        return copy_state({**super().get_state(with_games), "generators": self._random.state})

    def set_state(self, state: dict[str, Any], steps: int) -> None:
        with self._random.active():
            super().set_state(state, steps)
        self._random.state = state["generators"]
