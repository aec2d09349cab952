import contextlib
import copy
import logging

import numpy as np
import psutil
import pytest
import torch

import gameagents
import odd_learners
import seat_games
import toy_games
from gameagents import InputError, RunError
from gameagents.processes.hosts import InlineHosts
from gameagents.storage.run_folder import RunFolder

PLUGINS = [toy_games, seat_games, odd_learners]
TINY = {"model.hidden": [8], "learner.rollout_steps": 8}
TWO = {"run.rollout_workers": 2}


@pytest.fixture
def inline(monkeypatch):
    """The workers take turns in this process, which saves starting torch in each."""
    hosts = contextlib.nullcontext(InlineHosts())
    monkeypatch.setattr("gameagents.training.session.open_hosts", lambda *_: hosts)


@pytest.mark.parametrize("game", ["errands", "relay"])
def test_their_rollouts_are_those_of_one_process(session, inline, game):
    """The learner `steady` leaves nothing to chance. It has a further value head here."""
    settings = TINY | {"network.core": "gru", "env.max_episode_steps": 5, "learner.minibatches": 1}
    options = {"learner": "steady_critics", "plugins": PLUGINS, "num_envs": 3}
    alone, shared = (session(game, settings | own, **options).trainer.learner for own in ({}, TWO))
    for _ in range(3):
        wanted, given = alone.collect(0), shared.collect(0)
        torch.testing.assert_close(vars(given), vars(wanted), atol=1e-4, rtol=0)
        alone.learn(wanted)
        shared.learn(given)
        episodes = [learner.summary(wanted).episodes for learner in (alone, shared)]
        assert sorted(episodes[0]) == sorted(episodes[1]) != []


def test_the_statistics_are_of_all_the_workers_observations(train, inline):
    settings = TINY | TWO | {"preprocess.vectors": [{"@": "standardize"}], "counter.length": 8}
    run = train("counter", settings, num_envs=3, steps=48)
    [standardizer] = run.agent.preprocessor.transforms
    found = standardizer.count, standardizer.mean, standardizer.variance
    assert [part.item() for part in found] == pytest.approx([48, 3.5, np.var(range(8))])


def test_staggered_episodes_are_cut_at_different_steps(session, inline):
    settings = TINY | TWO | {"env.stagger_steps": 6, "counter.length": 20}
    rollout = session("counter", settings, num_envs=2).trainer.learner.collect(0)
    assert (~rollout.continues).nonzero().tolist() == [[2, 1], [5, 0]]


def test_a_games_limit_on_environments_holds_for_all_workers_together(session, inline):
    learner = session("scarce", TINY | {"run.rollout_workers": 3}, num_envs=4).trainer.learner
    assert learner.collect(0).reward.shape == (16, 2)


def test_a_stage_of_a_curriculum_can_have_them(train, inline):
    lines = ["curriculum.stages = [@first/stage(), @second/stage()]", "first/run.steps = 64"]
    run = train("counter", [*lines, "second/run.rollout_workers = 2", "second/counter.length = 4"], steps=128)
    assert [line["mean_return"] for line in RunFolder(run.path).read_metrics()] == [5, 4]


@pytest.mark.parametrize("learner", ["a2c", "acktr", "trpo", "vpg", "hippo", "skills", "constrained"])
def test_each_on_policy_learner_trains_with_them(train, inline, learner):
    run = train("counter", TINY | TWO, learner=learner, steps=32)
    assert (run.steps, run.mean_return) == (32, 5)


def test_a_team_in_self_play_resumes_exactly_and_reports_its_signals(train, inline):
    settings = TINY | TWO | {"opponent.player": "self", "opponent.copy_every_steps": 16}
    settings |= {"env.team": 0, "checkpoint.every_steps": 32, "checkpoint.keep_last": 9}
    whole = train("contest", settings, learner="mappo", plugins=PLUGINS, steps=96, out="run")
    assert 0 < RunFolder("run").read_metrics()[-1]["signal/win"] < 1
    for later in RunFolder("run").checkpoints()[1:]:
        later.unlink()
    resumed = gameagents.resume("run", plugins=PLUGINS, progress=False).agent.weights()
    assert all(np.array_equal(array, resumed[name]) for name, array in whole.agent.weights().items())


@pytest.mark.parametrize("scheme", [TWO, {"run.learner": "federated"}, {"run.learners": 2}])
def test_self_play_starts_from_the_runs_weights_wherever_it_is_played(session, request, scheme):
    if "run.learners" not in scheme:
        request.getfixturevalue("inline")
    settings = TINY | scheme | {"opponent.player": "self", "env.team": 1}
    opened = session("contest", settings, PLUGINS, num_envs=2)
    copies = list(past_selves_in(opened.trainer.get_state(with_games=True)))
    assert len(copies) >= 2
    np.testing.assert_equal(copies, [opened.agent.weights()] * len(copies))


def past_selves_in(state):
    if isinstance(state, dict) and "copies" in state:
        yield from state["copies"]
    elif isinstance(state, dict | list):
        for part in state.values() if isinstance(state, dict) else state:
            yield from past_selves_in(part)


def test_each_worker_keeps_later_selves_as_opponents(session, inline):
    settings = TINY | TWO | {"opponent.player": "self", "opponent.copy_every_steps": 16, "env.team": 1}
    opened = session("contest", settings, PLUGINS, num_envs=2)
    first = copy.deepcopy(opened.agent.weights())
    opened.count(opened.advance(), 0)
    second = copy.deepcopy(opened.agent.weights())
    opened.advance()
    copies = list(past_selves_in(opened.trainer.get_state(with_games=True)))
    np.testing.assert_equal(copies, [first, second] * 2)


def test_a_run_that_a_games_error_stopped_goes_on_with_new_episodes(train, inline, caplog):
    settings = TINY | TWO | {"faulty.fault": "raise", "faulty.at": 11, "faulty.once": "failed"}
    with pytest.raises(RunError, match="a bug"):
        train("faulty", settings, out="run")
    with caplog.at_level(logging.WARNING, "gameagents"):
        assert gameagents.resume("run", plugins=[toy_games], progress=False).steps == 64
    assert "new episodes begin" in caplog.text


def test_a_worker_that_dies_is_replaced_and_none_outlives_the_run(train, caplog):
    before = set(psutil.Process().children())
    settings = TINY | {
        "run.rollout_workers": 1,
        "faulty.fault": "die",
        "faulty.at": 11,
        "faulty.once": "died",
    }
    with caplog.at_level(logging.WARNING, "gameagents"):
        run = train("faulty", settings)
    assert (run.steps, run.mean_return) == (64, 5)
    assert "rollout worker 0 failed and is restarted" in caplog.text
    assert set(psutil.Process().children()) <= before


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"run.learner": "dqn"}, "not for dqn"),
        ({"run.learner": "federated"}, "not for federated"),
        ({"run.learners": 2}, "must be 0 with several learners"),
    ],
)
def test_what_cannot_use_them_is_refused(train, settings, complaint):
    with pytest.raises(InputError, match=f"run.rollout_workers .*{complaint}"):
        train("counter", TWO | settings)
