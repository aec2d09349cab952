"""The federated server: each round it sends its weights to some clients, and averages what comes back."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from statistics import fmean
from typing import Annotated, Any

import numpy as np

from gameagents.agents.policy_agent import PolicyAgent
from gameagents.config import scopes
from gameagents.config.scoping import MAX_SCOPES, client_configs, clients_of
from gameagents.devices import get_generators
from gameagents.envs.interface import Arrays
from gameagents.envs.launch import read_interface
from gameagents.errors import InputError
from gameagents.learners.base import Advance, Algorithm, Context
from gameagents.limits import Count, Positive, Range
from gameagents.processes.hosts import InlineHosts, Maker
from gameagents.processes.supervisor import RestartBudget, Supervisor
from gameagents.seeds import derive_seed
from gameagents.training.federated import traffic
from gameagents.training.federated.client import Client, Report, Round
from gameagents.training.federated.messages import Codec
from gameagents.training.trainer import games_seed, is_actor_critic, require_same_spaces


@dataclass
class Federated(Algorithm):
    """docs/federated.md explains the settings."""

    context: Context
    _: KW_ONLY
    learner: str = "ppo"
    clients: Annotated[int, Range(1, MAX_SCOPES)] | tuple[scopes.Client, ...] = 4
    participation: Annotated[float, Range(0, 1, open_low=True)] = 1.0
    local_updates: Count = 4
    server_rate: Positive = 1.0
    levels: Annotated[int, Range(1, 127)] | None = None
    bucket_size: Count = 128

    def __post_init__(self) -> None:
        config, agent = self.context.config, self.context.agent
        self._names, self._configs = [client.name for client in clients_of(config)], client_configs(config)
        self._check()
        assert isinstance(agent, PolicyAgent)
        self._agent, self._learnt = agent, set(dict(agent.modules.named_parameters()))
        self._codec = Codec(agent.weights(), self._learnt, self.levels, self.bucket_size)
        self._round = self._steps = 0
        self._round_is_open = False
        self._changes: list[bytes] = []
        """Those of the latest rounds, as far back as they are shorter than the weights."""
        self._rounds_known: list[int | None] = [None] * len(self._configs)
        restarts = RestartBudget(config.env.max_restarts, "client", "the round goes on without it")
        hosts = self.context.hosts if self.context.hosts.on_cluster else InlineHosts()
        indices = range(len(self._configs))
        self._clients = Supervisor(hosts, indices, self._client, restarts, config.env.timeout_seconds)
        try:
            self._clients.ask("greet", self._clients.to_all())
        except BaseException:
            self.close()
            raise

    def advance(self, progress: float) -> Advance:
        random = np.random.default_rng([derive_seed(self.context.config.run.seed, "rounds"), self._round])
        count = max(1, round(self.participation * len(self._configs)))
        chosen = sorted(random.choice(len(self._configs), count, replace=False).tolist())
        weights = self._agent.weights()
        common = Round(None, [], self.local_updates, count, self._steps, progress, 0)
        seeded = {index: common._replace(seed=int(random.integers(2**63))) for index in chosen}
        orders = {index: self._catching_up(index, own, weights) for index, own in seeded.items()}
        # Should the round fail, it is not known how far these clients got.
        self._round_is_open = True
        for index in chosen:
            self._rounds_known[index] = None
        reports = self._clients.ask("take_part", {index: (orders[index],) for index in chosen})
        self._round_is_open = False
        for index in reports:
            self._rounds_known[index] = self._round
        self._clients.restarts.renew(reports)
        if reports:
            self._average(weights, list(reports.values()), random)
        advance = self._summary(list(orders.values()), list(reports.values()))
        self._steps += advance.steps
        return advance

    def get_state(self) -> dict[str, Any]:
        with_games = not self._round_is_open
        clients = self._clients.ask("get_state", self._clients.to_all(with_games))
        changes = [np.frombuffer(change, np.uint8) for change in self._changes]
        counts = {"round": self._round, "steps": self._steps, "rounds_known": self._rounds_known}
        return {**counts, "changes": changes, "clients": clients}

    def set_state(self, state: dict[str, Any]) -> None:
        self._round, self._steps, self._rounds_known = state["round"], state["steps"], state["rounds_known"]
        self._changes = [change.tobytes() for change in state["changes"]]
        self._clients.ask("set_state", {index: (own, self._steps) for index, own in state["clients"].items()})

    def close(self) -> None:
        self._clients.close()

    def _check(self) -> None:
        config = self.context.config
        if not is_actor_critic(config.inner_learner):
            raise InputError(f"federated.learner: {self.learner} is not a policy-gradient learner, like ppo")
        if not self._configs:
            raise InputError("federated.clients must hold at least one client")
        for own, name in dict(zip(self._configs, self._names, strict=True)).items():
            subject = f"federated.clients: client {name!r}"
            require_same_spaces(self.context.agent.interface, read_interface(own), subject)

    def _client(self, index: int, is_replacement: bool) -> Maker:
        self._rounds_known[index] = None
        config = self.context.config
        restart_seed = derive_seed(config.run.seed, f"restart at {self._steps}")
        seed = restart_seed if is_replacement else games_seed(config)
        seed += sum(own.run.num_envs for own in self._configs[:index])
        # The first client goes on with the run's random numbers, so that alone it trains as a plain run does.
        generators = None if index or is_replacement else get_generators(self._agent.device)
        return partial(Client, self._configs[index], seed, self._agent.weights(), generators, self._codec)

    def _catching_up(self, index: int, orders: Round, weights: Arrays) -> Round:
        known = self._rounds_known[index]
        if known is None or self._round - known > len(self._changes):
            return orders._replace(whole=self._codec.whole(weights))
        return orders._replace(changes=self._changes[len(self._changes) - (self._round - known) :])

    def _average(self, weights: Arrays, reports: list[Report], random: np.random.Generator) -> None:
        """The server rounds its own step as it sends it, so that all have the same weights."""
        returned = [self._codec.changed(weights, report.change) for report in reports]
        goal = {}
        for name, own in weights.items():
            mean = np.mean([client[name] for client in returned], axis=0, dtype=np.float64)
            rate = self.server_rate if name in self._learnt else 1
            goal[name] = np.asarray((1 - rate) * own.astype(np.float64) + rate * mean, own.dtype)
        self._changes.append(self._codec.change(weights, goal, random))
        self._agent.load_weights(self._codec.changed(weights, self._changes[-1]))
        while sum(map(len, self._changes)) >= self._codec.whole_bytes:
            self._changes.pop(0)
        self._round += 1

    def _summary(self, orders: Sequence[Round], reports: Sequence[Report]) -> Advance:
        advances = [advance for report in reports for advance in report.advances]
        measures = defaultdict(list)
        for advance in advances:
            for name, value in advance.metrics.items():
                measures[name].append(value)
        sizes = {
            traffic.UP: sum(len(report.change) for report in reports),
            traffic.DOWN: sum(len(part) for sent in orders for part in (sent.whole or b"", *sent.changes)),
            traffic.AT_FULL_PRECISION: (len(orders) + len(reports)) * self._codec.whole_bytes,
        }
        return Advance(
            sum(advance.steps for advance in advances),
            [episode for advance in advances for episode in advance.episodes],
            {"clients": len(reports), **{name: fmean(values) for name, values in measures.items()}},
            counts={name: 8 * size for name, size in sizes.items()},
        )
