"""Several learners, each with its own games, that take the same gradient steps."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from gameagents.agents import Agent
from gameagents.config.resolution import Config
from gameagents.envs.interface import Arrays
from gameagents.learners.base import Advance
from gameagents.processes.hosts import Hosts, Maker
from gameagents.processes.process_group import Address, ProcessGroup, ProcessGroupBroken
from gameagents.processes.supervisor import RestartBudget, Supervisor
from gameagents.seeds import derive_seed
from gameagents.storage.checkpoints import copy_state
from gameagents.training.remote_trainer import RemoteTrainer
from gameagents.training.rollout_workers import RolloutLearner
from gameagents.training.trainer import Trainer, games_seed


def start_trainer(config: Config, agent: Agent, hosts: Hosts, stage: int = 0) -> Trainer:
    kind = RolloutLearner if config.run.rollout_workers else _Leader if config.run.learners > 1 else Trainer
    return kind(config, agent, hosts, games_seed(config, stage))


class _Follower(RemoteTrainer):
    def __init__(self, config: Config, seed: int, weights: Arrays) -> None:
        self._group = ProcessGroup()
        super().__init__(config, seed, weights, team=self._group)

    def adopt(self, weights: Arrays, optimizers: dict[str, Any]) -> None:
        self.agent.load_weights(weights)
        self.take_optimizer_states(optimizers)

    def join(self, leader: Address, rank: int) -> bool:
        with suppress(ProcessGroupBroken):
            self._group.join(leader, rank, self.config.run.learners, self.config.env.timeout_seconds)
        return self._group.is_whole

    def take_part(self, progress: float, steps: int) -> Advance | None:
        """None if another learner has broken the update off."""
        try:
            return self.advance(progress, steps)
        except ProcessGroupBroken:
            return None
        except BaseException:
            self._group.leave()  # or the others would wait for this one
            raise


class _Leader(Trainer):
    """The first learner, whose weights are the run's. It replaces any other that is lost."""

    def __init__(self, config: Config, agent: Agent, hosts: Hosts, seed: int) -> None:
        self._group, self._steps, self._size = ProcessGroup(), 0, config.run.learners
        super().__init__(config, agent, hosts, seed, self._group)
        restarts = RestartBudget(config.env.max_restarts, "learner", "its episodes are dropped")
        ranks = range(1, self._size)
        self._followers = Supervisor(hosts, ranks, self._follower, restarts, config.env.timeout_seconds)
        self._resources.callback(self._group.close)
        self._resources.callback(self._followers.close)
        self._resources.callback(self._group.leave)

    def advance(self, progress: float, steps: int) -> Advance:
        """An update that a loss breaks off counts no steps. The gradient steps that it finished stand."""
        self._steps = steps
        advances = []
        if self._group.is_whole or self._gather():
            self._followers.send("take_part", self._followers.to_all(progress, steps))
            with suppress(ProcessGroupBroken):
                advances.append(super().advance(progress, steps))
            advances += filter(None, self._followers.answers().values())
        if len(advances) < self._size:
            self._group.leave()
            return Advance(0)
        self._followers.restarts.renew(range(self._size))
        episodes = [episode for advance in advances for episode in advance.episodes]
        # The metrics are already those of all.
        return replace(advances[0], steps=sum(advance.steps for advance in advances), episodes=episodes)

    def get_state(self, with_games: bool) -> dict[str, Any]:
        """After an error, which is when the games are left out, the others may be in mid-update."""
        followers = self._followers.ask("get_state", self._followers.to_all()) if with_games else {}
        return {**super().get_state(with_games), "followers": followers}

    def set_state(self, state: dict[str, Any], steps: int) -> None:
        super().set_state(state, steps)
        self._steps = steps
        games = {} if state["games"] else {"games": None}
        self._followers.ask("set_state", {n: (own | games, steps) for n, own in state["followers"].items()})

    def _follower(self, rank: int, is_replacement: bool) -> Maker:
        """Its games are those that a single learner would have after the games of the ranks before it."""
        self._group.leave()  # so that it is gathered again, with this one
        seed = derive_seed(self._seed, f"restart at {self._steps}") if is_replacement else self._seed
        return partial(_Follower, self.config, seed + rank * self.config.run.num_envs, self.agent.weights())

    def _gather(self) -> bool:
        """Give the others this learner's state, and connect them all."""
        state = self._followers.to_all(self.agent.weights(), copy_state(self.optimizer_states()))
        if len(self._followers.ask("adopt", state)) < len(state):
            return False
        address = self._group.open(self._hosts.own_ip, self._size)
        self._followers.send("join", {rank: (address, rank) for rank in state})
        try:
            self._group.join(address, 0, self._size, self.config.env.timeout_seconds)
        except ProcessGroupBroken as cause:
            self._followers.restarts.spend(0, cause)
        return all(self._followers.answers().values()) and self._group.is_whole
