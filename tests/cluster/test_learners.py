from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
import torch
from torch import nn

import gameagents
import odd_learners
import toy_games
from gameagents import InputError, RunError
from gameagents.learners.all_reduce import AllReduce
from gameagents.policy.preprocessing import Standardizer
from gameagents.processes.process_group import ProcessGroup, ProcessGroupBroken
from gameagents.storage.run_folder import RunFolder

PLUGINS = [toy_games, odd_learners]
TINY = {"model.hidden": [8], "learner.rollout_steps": 8, "learner.epochs": 2, "learner.minibatches": 1}


def together(size, work):
    """Give what `work(team)` gives in each member of a real team, as threads."""
    teams = [ProcessGroup() for _ in range(size)]
    address = teams[0].open("127.0.0.1", size)

    def member(rank):
        teams[rank].join(address, rank, size, 60)
        return work(teams[rank])

    with ThreadPoolExecutor(size) as threads:
        results = list(threads.map(member, range(size)))
    for team in teams:  # The leader goes first, as it may when another member's error wakes it.
        team.leave()
    teams[0].close()
    return results


def test_two_learners_equal_one_with_the_doubled_batch(train):
    settings = TINY | {"network.critic": "separate", "network.core": "gru", "steady.max_kl": 1e-4}
    options = {"learner": "steady", "steps": 240, "plugins": PLUGINS}
    one = train("errands", settings, num_envs=6, **options)
    two = train("errands", settings | {"run.learners": 2}, num_envs=3, **options)
    half = train("errands", settings, num_envs=3, **options)

    def distance(run):
        weights = one.agent.weights()
        return max(np.abs(array - weights[name]).max() for name, array in run.agent.weights().items())

    assert distance(two) < 1e-5 and distance(half) > 1e-3
    lines = [RunFolder(run.path).read_metrics()[-1] for run in (one, two)]
    for name in ("steps", "episodes", "loss", "entropy", "grad_norm", "explained_variance"):
        assert lines[1][name] == pytest.approx(lines[0][name], rel=1e-3)


def test_several_learners_resume_exactly(train):
    settings = TINY | {"run.learners": 2, "ppo.minibatches": 2, "ppo.compiled": True}
    settings |= {"checkpoint.every_steps": 64, "gym.attributes": {"gravity": 50}}
    whole = train("gym/CartPole-v1", settings, steps=150, out="run")
    for later in RunFolder("run").checkpoints()[1:]:
        later.unlink()
    resumed = gameagents.resume("run", progress=False).agent.weights()
    assert all(np.array_equal(array, resumed[name]) for name, array in whole.agent.weights().items())


def test_an_error_in_one_learner_stops_the_run_with_its_traceback_and_leaves_no_process(train):
    before = set(psutil.Process().children())
    with pytest.raises(RunError, match=r"(?s)odd_learners.py.*a bug in process"):
        train("counter", TINY | {"run.learners": 2}, learner="brittle", plugins=PLUGINS, out="run")
    assert set(psutil.Process().children()) <= before
    assert RunFolder("run").checkpoints()[-1].name == "step-000000000032.safetensors"


def test_pooling_weighs_each_learner_by_its_samples():
    random = torch.Generator().manual_seed(0)
    common = torch.randn(9, 2, generator=random)
    shares = [100 + torch.randn(rows, 2, generator=random) for rows in (5, 0, 2)]

    def work(team):
        modules = nn.ModuleList([Standardizer(torch.zeros(2)), nn.Linear(2, 2)])
        modules[0].update(common)
        nn.init.constant_(modules[1].weight, team.rank + 1)
        pool, own = AllReduce(team, modules), shares[team.rank]
        pool.begin()
        if len(own):
            modules[0].update(own)
        gradient = own.mean(0).nan_to_num()
        means = pool.average([gradient], {"first": gradient[0].clone()}, torch.ones(len(own)))
        joined = pool.joined(*own.T)
        pool.agree()
        return gradient, means["first"], torch.stack(joined, 1), modules

    everything = torch.cat(shares)
    variance, mean = torch.var_mean(torch.cat([common, everything]).double(), 0, correction=0)
    for gradient, first, joined, (standardizer, layer) in together(3, work):
        torch.testing.assert_close((gradient, first), (everything.mean(0), everything[:, 0].mean()))
        torch.testing.assert_close((standardizer.mean, standardizer.variance), (mean, variance))
        assert torch.equal(joined, everything) and standardizer.count.round() == 16
        assert layer.weight.eq(1).all()


@pytest.mark.parametrize("on_one_machine", [True, False])
def test_a_member_that_leaves_wakes_all_the_others(monkeypatch, on_one_machine):
    monkeypatch.setattr("gameagents.processes.process_group.is_loopback", lambda ip: on_one_machine)

    def work(team):
        team.total(torch.ones(1))
        if team.rank == 1:
            return team.leave()
        with pytest.raises(ProcessGroupBroken, match=r"closed|reset"):
            team.total(torch.ones(1))
        return team.is_whole

    assert together(3, work) == [False, None, False]


@pytest.mark.parametrize("learner", ["acktr", "trpo", "vpg", "dqn"])
def test_a_learner_that_cannot_average_is_refused(train, learner):
    with pytest.raises(InputError, match=f"run.learners: {learner} cannot average"):
        train("counter", {"run.learners": 2}, learner=learner)
