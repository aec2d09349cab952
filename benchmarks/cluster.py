"""What Ray costs against local workers, and what crosses the network.

python benchmarks/cluster.py [workers] [calls] [learners] [messages]
"""

import contextlib
import pickle
import secrets
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from os import environ
from statistics import median

import gymnasium
import numpy as np
import ray
import torch
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

import gameagents
from gameagents.config.job import configure
from gameagents.envs.env_list import EnvList
from gameagents.envs.launch import env_maker
from gameagents.envs.workers import WorkerBatch
from gameagents.processes.connection import connected
from gameagents.processes.hosts import open_hosts
from gameagents.processes.process_group import ProcessGroup
from gameagents.registry import Registry
from gameagents.training.session import open_session
from measuring import Table, chosen, scratch_folder

MAX_OVERHEAD = 0.2
TURNS = 21


class SlowGame(gymnasium.Env):
    """Keeps a processor busy for 1 ms a step."""

    observation_space = gymnasium.spaces.Box(-1, 1, (64,))
    action_space = gymnasium.spaces.Discrete(4)

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple:
        super().reset(seed=seed)
        self.time = 0
        return np.zeros(64, np.float32), {}

    def step(self, action: int) -> tuple:
        end = time.thread_time() + 0.001
        while time.thread_time() < end:
            pass
        self.time += 1
        return self.np_random.random(64, np.float32), float(action == 0), self.time == 100, False, {}


class Plugin:
    @gameagents.hookimpl
    def gameagents_games(self) -> list[gameagents.Game]:
        return [gameagents.Game("slow", SlowGame)]


@contextlib.contextmanager
def two_nodes() -> Iterator[str]:
    environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(16))
    with contextlib.ExitStack() as nodes:

        def start(*options: str) -> str:
            command = [sys.executable, "-m", "gameagents", "cluster", "--cpus", "1", *options]
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
            node = nodes.enter_context(subprocess.Popen(command, text=True, **pipes))
            nodes.callback(node.terminate)
            return node.stdout.readline().split("--cluster ")[1].split()[0]

        address = start("--port", "0")
        start("--join", address)
        yield address


def speeds(*settings: dict, steps: int) -> list[float]:
    """The median steps a second of each of several runs, which take turns so as to meet the same noise."""
    with contextlib.ExitStack() as runs:
        configs = [configure(Registry([Plugin()]), settings=own, game="slow") for own in settings]
        sessions = [runs.enter_context(open_session(config)) for config in configs]
        rates: list[list[float]] = [[] for _ in sessions]
        for _ in range(TURNS + 1):
            for session, own in zip(sessions, rates, strict=True):
                start, taken = time.perf_counter(), 0
                while taken < steps:
                    taken += session.advance().steps
                own.append(taken / (time.perf_counter() - start))
        return [median(own[1:]) for own in rates]


def workers(address: str) -> Table:
    """The target is for the faster kind of worker on Ray, against the faster kind on this machine."""
    kinds = "env.workers", "run.rollout_workers"
    columns = (f"`{kind}` {place}" for kind in kinds for place in ("local, steps/s", "on Ray", "overhead"))
    table = Table("Games a worker", *columns)
    for games in (1, 8, 32):
        common = {"run.num_envs": 2 * games, "ppo.rollout_steps": 256 // games, "run.threads": 1}
        settings = [
            common | {kind: 2} | place for kind in kinds for place in ({}, {"cluster.address": address})
        ]
        rates = speeds(*settings, steps=512)
        local, remote = rates[::2], rates[1::2]
        cells = (cell for pair in zip(local, remote, strict=True) for cell in compared(*pair))
        table.row(games, *cells, met=max(local) / max(remote) - 1 < MAX_OVERHEAD)
    return table


def compared(here: float, there: float) -> tuple[str, ...]:
    return f"{here:,.0f}", f"{there:,.0f}", f"{here / there - 1:.0%}"


def calls(address: str) -> Table:
    """Ray alone: two actors work as long as the game, and send nothing back."""

    @ray.remote(num_cpus=0, enable_task_events=False)
    class Bare:
        def work(self) -> None:
            end = time.thread_time() + 0.001
            while time.thread_time() < end:
                pass

    table = Table("Two calls of 1 ms each, at once, ms")
    with connected(address):
        nodes = [NodeAffinitySchedulingStrategy(node["NodeID"], soft=False) for node in ray.nodes()]
        actors = [Bare.options(scheduling_strategy=node).remote() for node in nodes]
        both = milliseconds(lambda: ray.get([actor.work.remote() for actor in actors]), 2000)
    table.row(f"{both:.2f}", met=True)
    return table


def learners(address: str) -> Table:
    table = Table("One learner, steps/s", "Two local", "Two on Ray", "Overhead")
    one = {"run.num_envs": 16, "run.threads": 1}
    two = one | {"run.learners": 2}
    alone, here, there = speeds(one, two, two | {"cluster.address": address}, steps=512)
    table.row(f"{alone:,.0f}", *compared(here, there), met=here / there - 1 < MAX_OVERHEAD)
    return table


def milliseconds(work: Callable[[], object], times: int = 200) -> float:
    spans = []
    for _ in range(times):
        start = time.perf_counter()
        work()
        spans.append(time.perf_counter() - start)
    return 1000 * median(spans)


def averaging_milliseconds(size: int) -> float:
    teams = ProcessGroup(), ProcessGroup()
    address = teams[0].open("127.0.0.1", 2)

    def member(rank: int) -> float:
        teams[rank].join(address, rank, 2, 60)
        return milliseconds(partial(teams[rank].total, torch.zeros(size)))

    with ThreadPoolExecutor(2) as threads:
        slowest = max(threads.map(member, range(2)))
    for team in teams:
        team.leave()
    teams[0].close()
    return slowest


def messages(address: str) -> Table:
    columns = "Bytes a game step", "Transport, ms", "Learner, ms a step", "Gradient, kB", "Averaging it, ms"
    table = Table("Config", *columns)
    for name in ("configs/sc2/fully_conv.gin", "configs/sc2/DefeatRoaches.gin"):
        config = configure(Registry(), name, {"sc2.backend": "sim", "run.threads": 1}, device="cpu")
        with open_session(config) as session:
            session.advance()
            start = time.perf_counter()
            steps = sum(session.advance().steps for _ in range(4))
            learning = 1000 * (time.perf_counter() - start) / steps
            size = sum(weight.numel() for weight in session.agent.modules.parameters())
        make, first = env_maker(config), np.zeros(1, np.int64)
        with EnvList(make, 1) as inline, open_hosts(address) as hosts:
            observation, remote = (
                inline.reset(first, [0]),
                WorkerBatch(make, 1, inline.interface, workers=1, hosts=hosts),
            )
            remote.reset(first, [0])
            actions = session.agent.player(1).act(first, observation)
            sent = ("step", (first, actions)), (inline.step(first, actions), [])
            size_of_step = sum(len(pickle.dumps(message, pickle.HIGHEST_PROTOCOL)) for message in sent)
            idle = {head: np.zeros_like(choice) for head, choice in actions.items()}
            there, here = (milliseconds(partial(batch.step, first, idle)) for batch in (remote, inline))
        figures = (
            f"{there - here:.2f}",
            f"{learning:.2f}",
            f"{size / 250:,.0f}",
            f"{averaging_milliseconds(size):.2f}",
        )
        table.row(f"`{name}`", f"{size_of_step:,}", *figures, met=True)
    return table


if __name__ == "__main__":
    parts = {part.__name__: part for part in (workers, calls, learners, messages)}
    names = chosen(list(parts))
    with scratch_folder(), two_nodes() as cluster:
        tables = [parts[name](cluster) for name in names]
    for finished in tables:
        finished.finish()
