"""One learner, whose rollouts are collected by workers that each have games and a copy of the policy."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor, nn

from gameagents.agents import Agent
from gameagents.agents.policy_agent import PolicyAgent
from gameagents.config.bindings import from_mapping
from gameagents.config.resolution import Config
from gameagents.envs.batch import State, joined
from gameagents.envs.interface import Arrays
from gameagents.envs.stepper import Episode, Stepper
from gameagents.learners.actor_critic import ActorCritic
from gameagents.learners.base import Advance
from gameagents.learners.remote_games import RemoteGames, side_by_side
from gameagents.learners.rollout import Rollout
from gameagents.policy.preprocessing import standardizers_in
from gameagents.processes.hosts import Hosts, Maker
from gameagents.processes.supervisor import RestartBudget, Supervisor
from gameagents.seeds import derive_seed
from gameagents.storage.checkpoints import copy_state
from gameagents.training.remote_trainer import RemoteTrainer
from gameagents.training.trainer import Trainer, games_count


class RolloutLearner(Trainer):
    """The run's trainer, where `run.rollout_workers` is set."""

    _games: "_Workers | None"

    def games(self) -> Stepper:
        if self._games is None:
            self._games = _Workers(self.config, self.agent, self._hosts, self._seed)
            self._resources.callback(self._games.close)
            self._games.wait_until_started()
        return self._games

    def advance(self, progress: float, steps: int) -> Advance:
        assert self._games is not None
        self._games.steps = steps
        return super().advance(progress, steps)


class _Share(NamedTuple):
    """What one worker has collected."""

    rollout: Rollout
    episodes: list[Episode]
    signal_means: dict[str, float]
    moments: list[Tensor]
    """For each standardizer, those of this rollout's observations."""


class _Worker(RemoteTrainer):
    """It has the run's learner only for that one's collector and value heads."""

    def observation(self) -> Arrays:
        return self.games().observation

    def collect(self, length: int, steps: int, weights: Arrays, extras: dict[str, Tensor]) -> _Share:
        learner, games = self.learner, self.games()
        assert isinstance(learner, ActorCritic)
        self.agent.load_weights(weights)
        learner.extras.load_state_dict(extras)
        before = {each: each.moments() for each in standardizers_in(learner.agent.modules)}
        with self._random.active():
            self.after(Advance(0), steps)  # which chooses the opponent in self-play
            rollout = learner._collector.collect(length)
        moments = [each.moments() - earlier for each, earlier in before.items()]
        return _Share(rollout, games.pop_episodes(), games.signal_means(), moments)

    def start_anew(self, steps: int) -> None:
        with self._random.active():
            self.games().set_state(None, steps)


class _Workers(RemoteGames):
    def __init__(self, config: Config, agent: Agent, hosts: Hosts, seed: int) -> None:
        assert isinstance(agent, PolicyAgent)
        self._config, self._agent, self._seed = config, agent, seed
        self.games = np.arange(games_count(config))
        self.steps = 0
        self._shares = np.array_split(self.games, min(config.run.rollout_workers, len(self.games)))
        restarts = RestartBudget(config.env.max_restarts, "rollout worker", "its episodes are dropped")
        ranks = range(len(self._shares))
        self._workers = Supervisor(hosts, ranks, self._worker, restarts, config.env.timeout_seconds)
        self._episodes = []
        self._signal_means: list[dict[str, float]] = []

    def wait_until_started(self) -> None:
        self.observation = joined(self._ask_all("observation"))

    def collect(self, length: int, extras: nn.Module) -> Rollout:
        policy = self._agent.weights(), copy_state(extras.state_dict())
        shares: list[_Share] = self._ask_all("collect", length, self.steps, *policy)
        self._workers.restarts.renew(range(len(shares)))
        self._episodes += (episode for share in shares for episode in share.episodes)
        self._signal_means = [share.signal_means for share in shares]
        if self._agent.adapts:
            for index, standardizer in enumerate(standardizers_in(self._agent.modules)):
                seen = sum(share.moments[index].to(self._agent.device) for share in shares)
                standardizer.set_moments(standardizer.moments() + seen)
        return side_by_side([share.rollout for share in shares], self._agent.device)

    def signal_means(self) -> dict[str, float]:
        names = sorted({name for means in self._signal_means for name in means})
        return {name: fmean(means.get(name, 0.0) for means in self._signal_means if means) for name in names}

    def get_state(self) -> State:
        return {"workers": self._ask_all("get_state")}

    def set_state(self, state: State | None, steps: int) -> None:
        self.steps = steps
        if state is None or len(state["workers"]) != len(self._shares):
            self._ask_all("start_anew", steps)
        else:
            self._ask("set_state", {rank: (own, steps) for rank, own in enumerate(state["workers"])})

    def close(self) -> None:
        self._workers.close()

    def _worker(self, rank: int, is_replacement: bool) -> Maker:
        """Its games have the seeds that they would have in the learner's process."""
        config, games, count = self._config, self._shares[rank], len(self.games)
        settings: dict[str, Any] = {"run.device": "cpu", "run.precision": "fp32", "run.threads": 1}
        settings["run.num_envs"] = len(games)
        settings["run.score_window"] = math.ceil(config.run.score_window / len(self._shares))
        if longest := config.env.stagger_steps:  # so that no two workers cut their episodes together
            settings["env.stagger_steps"] = math.ceil(longest * (count - rank) / count)
        own = config.derived(from_mapping(settings, "run.rollout_workers"))
        seed = derive_seed(self._seed, f"restart at {self.steps}") if is_replacement else self._seed
        return partial(_Worker, own, seed + int(games[0]), self._agent.weights())

    def _ask_all(self, method: str, *arguments: Any) -> list[Any]:
        return self._ask(method, self._workers.to_all(*arguments))

    def _ask(self, method: str, arguments: Mapping[int, Sequence[Any]]) -> list[Any]:
        """The answers by rank. A worker that is lost is replaced, and the new one is asked."""
        answers: dict[int, Any] = {}
        while pending := {rank: own for rank, own in arguments.items() if rank not in answers}:
            answers |= self._workers.ask(method, pending)
        return [answers[rank] for rank in arguments]
