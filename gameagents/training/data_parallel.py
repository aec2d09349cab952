"""Several learners, each with its own games, that take the same gradient steps."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from gameagents.agents import Agent
from gameagents.config.resolution import Config
from gameagents.envs.batch import RestartBudget
from gameagents.envs.interface import Arrays
from gameagents.learners.base import Advance
from gameagents.processes.hosts import Host, HostLost, Hosts
from gameagents.processes.process_group import Address, ProcessGroup, ProcessGroupBroken
from gameagents.seeds import derive_seed
from gameagents.storage.checkpoints import copy_state
from gameagents.training.remote_trainer import RemoteTrainer
from gameagents.training.rollout_workers import RolloutLearner
from gameagents.training.trainer import Trainer, games_seed

_log = logging.getLogger(__name__)


def start_trainer(config: Config, agent: Agent, hosts: Hosts, stage: int = 0) -> Trainer:
    kind = RolloutLearner if config.run.rollout_workers else _Leader if config.run.learners > 1 else Trainer
    return kind(config, agent, hosts, games_seed(config, stage))


class _Follower(RemoteTrainer):
    def __init__(self, config: Config, seed: int, weights: Arrays) -> None:
        self._group = ProcessGroup()
        super().__init__(config, seed, weights, team=self._group)

    def adopt(self, weights: Arrays, optimizers: dict[str, Any]) -> None:
        self.agent.load_weights(weights)
        self.trainer.take_optimizer_states(optimizers)

    def join(self, leader: Address, rank: int) -> None:
        self._group.join(leader, rank, self.config.run.learners, self.config.env.timeout_seconds)

    def advance(self, progress: float, steps: int) -> Advance:
        with self._group.left_on_failure(), self.own_turn():
            return self.trainer.advance(progress, steps)


class _Leader(Trainer):
    """The first learner, whose weights are the run's. It replaces any other that is lost."""

    def __init__(self, config: Config, agent: Agent, hosts: Hosts, seed: int) -> None:
        self._group = ProcessGroup()
        super().__init__(config, agent, hosts, seed, self._group)
        self._restarts = RestartBudget(config.env.max_restarts, "learner", "its episodes are dropped")
        self._followers = {rank: self._recruit(rank, seed) for rank in range(1, config.run.learners)}
        self._resources.callback(self._group.close)
        self._resources.callback(lambda: hosts.stop(list(self._followers.values())))
        self._resources.callback(self._group.leave)

    def advance(self, progress: float, steps: int) -> Advance:
        """An update that a loss breaks off counts no steps. The gradient steps that it finished stand."""
        if not self._group.is_whole and not self._gather(steps):
            return Advance(0)
        self._tell("advance", progress, steps)
        try:
            own = super().advance(progress, steps)
        except ProcessGroupBroken:
            own = None
        others = self._answers(steps)
        if own is None or len(others) < len(self._followers):
            return Advance(0)
        for rank in self._followers:
            self._restarts.renew(rank)
        return _together(own, list(others.values()))

    def get_state(self, with_games: bool) -> dict[str, Any]:
        """After an error, which is when the games are left out, the others may be in mid-update."""
        followers = {}
        if with_games:
            self._tell("get_state")
            followers = self._answers(0)
        return {**super().get_state(with_games), "followers": followers}

    def set_state(self, state: dict[str, Any], steps: int) -> None:
        super().set_state(state, steps)
        for rank, saved in state["followers"].items():
            own = saved if state["games"] else {**saved, "games": None}
            self._followers[rank].send("set_state", own, steps)
        self._answers(steps, list(state["followers"]))

    def _recruit(self, rank: int, seed: int) -> Host:
        """Its games are those that a single learner would have after the games of the ranks before it."""
        seed += rank * self.config.run.num_envs
        return self._hosts.start(partial(_Follower, self.config, seed, self.agent.weights()))

    def _gather(self, steps: int) -> bool:
        """Give the others this learner's state, and connect them all."""
        self._tell("adopt", self.agent.weights(), copy_state(self.optimizer_states()))
        if len(self._answers(steps)) < len(self._followers):
            return False
        size, timeout = self.config.run.learners, self.config.env.timeout_seconds
        address = self._group.open(self._hosts.own_ip, size)
        for rank, follower in self._followers.items():
            follower.send("join", address, rank)
        try:
            self._group.join(address, 0, size, timeout)
        except ProcessGroupBroken as cause:
            _log.warning(self._restarts.spend(0, cause))
        self._answers(steps)
        return self._group.is_whole

    def _tell(self, method: str, *arguments: Any) -> None:
        for follower in self._followers.values():
            follower.send(method, *arguments)

    def _answers(self, steps: int, ranks: Sequence[int] | None = None) -> dict[int, Any]:
        """Of those that have one. If any has none, the team must be gathered again."""
        answers = {}
        for rank in list(self._followers) if ranks is None else ranks:
            try:
                answers[rank] = self._followers[rank].receive(self.config.env.timeout_seconds)
            except ProcessGroupBroken:
                self._group.leave()
            except HostLost as cause:
                self._group.leave()
                _log.warning(self._restarts.spend(rank, cause))
                self._hosts.abandon(self._followers[rank])
                self._followers[rank] = self._recruit(rank, derive_seed(self._seed, f"restart at {steps}"))
        return answers


def _together(own: Advance, others: list[Advance]) -> Advance:
    """The metrics are already those of all."""
    everyone = [own, *others]
    episodes = [episode for advance in everyone for episode in advance.episodes]
    return replace(own, steps=sum(advance.steps for advance in everyone), episodes=episodes)
