import contextlib
import pickle
from pathlib import Path

import pytest

from gameagents.sweeps import scheduler

# A return of 2 * counter.reward whatever the agent does, so every score is known.
TINY = """
run.game = 'counter'
run.num_envs = 2
run.steps = 8
run.model = 'mlp'
mlp.hidden = [4]
ppo.rollout_steps = 2
ppo.epochs = 1
ppo.minibatches = 1
counter.length = 2
sweep.seeds = 1
sweep.episodes = 2
sweep.prune_at = []
"""


class InlineHosts:
    """Hosts in this process, as each real one would import torch. `meddle` stands in for each task."""

    def __init__(self):
        self.tasks, self.most_at_once = [], 0
        self.meddle = lambda task, carry_out: carry_out(task)

    def processors(self):
        return 2

    def start(self, make):
        return InlineHost(self, make())


class InlineHost:
    def __init__(self, hosts, runner):
        self.hosts, self.runner = hosts, runner

    def send(self, method, task):
        self.task = pickle.loads(pickle.dumps(task))

    def receive(self, timeout):
        self.hosts.tasks.append(self.task)
        return self.hosts.meddle(self.task, self.runner.carry_out)

    def restart(self, make):
        pass

    def ready(self, hosts, timeout):
        self.hosts.most_at_once = max(self.hosts.most_at_once, len(hosts))
        return hosts[::-1]


@pytest.fixture
def hosts(monkeypatch):
    hosts = InlineHosts()
    monkeypatch.setattr(scheduler, "open_hosts", lambda address, plugins: contextlib.nullcontext(hosts))
    return hosts


@pytest.fixture
def tiny(workdir):
    Path("tiny.gin").write_text(TINY)
    return ["--gin", "tiny.gin"]


@pytest.fixture
def sweep(cli, toys, tiny, hosts):
    def run(text, *arguments, out="sweep"):
        Path("my.gin").write_text(text)
        return cli("sweep", *tiny, "--gin", "my.gin", *toys, "--out", out, *arguments)

    return run
