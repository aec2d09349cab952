from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import gameagents
from gameagents.learners import compiled_backend, dense_kernels, ppo_kernels
from gameagents.learners.actor_critic import ActorCritic
from gameagents.learners.collector import Collector
from gameagents.learners.rollout import Samples
from gameagents.storage.run_folder import RunFolder

COMPILED = {"ppo.compiled": True, "run.precision": "fp32"}


@pytest.mark.parametrize("game", ["2048", "gym/CartPole-v1"])
@pytest.mark.parametrize(
    "hidden, activation, critic, games",
    [
        ([32], "tanh", "shared", 1),
        ([64, 32, 96], "relu", "shared", 13),
        ([64, 64], "tanh", "separate", 5),
        ([128, 256, 32], "relu", "separate", 6),
        ([128, 128], "relu", "shared", 11),
    ],
)
def test_gradients_and_measures_equal_autograds(session, game, hidden, activation, critic, games):
    settings = {
        "mlp.hidden": hidden,
        "mlp.activation": activation,
        "network.critic": critic,
        "ppo.entropy_weight": 0.3,
    }
    opened = session(game, COMPILED | settings | {"preprocess.vectors": []}, model="mlp", num_envs=games)
    learner, network = opened.trainer.learner, opened.agent.network
    samples = learner.samples(Collector(opened.agent, opened.trainer.games()).collect(27))
    for weight in network.parameters():  # so that ratios pass the clip, and no bias is 0
        weight.data += 0.2 * torch.randn_like(weight)
    mask = next(
        (value for key, value in samples.inputs.items() if "mask" in key), torch.ones(len(samples), 2).bool()
    )
    encoded = Samples(
        {"input": network.actor.trunk.flatten(samples.inputs), "mask": mask}, samples.actions, samples.columns
    )
    results = []
    for backward in (lambda: ActorCritic.backward(learner, samples), lambda: learner.backward(encoded)):
        results.append(
            (backward(), {name: weight.grad.clone() for name, weight in network.named_parameters()})
        )
        learner.discard_gradients()
    assert games == 1 or results[0][0]["clip_fraction"] > 0
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-3)


def test_units_count_as_usually_on_only_where_that_saves_work():
    block = np.zeros((10, 32 + dense_kernels.PADDING), np.float32)
    block[:, :2], block[:8, 2], block[:5, 3], block[:2, 4] = 1, 1, 1, 1
    assert np.flatnonzero(dense_kernels._usually_on(block.ravel(), 10, 32, 2)).tolist() == [0, 1, 2]
    assert not dense_kernels._usually_on(block.ravel(), 10, 32, 3).any()


def test_a_second_thread_changes_nothing(train, monkeypatch):
    settings = COMPILED | {"network.critic": "separate", "run.threads": 2}
    settings |= {"learner.rollout_steps": 8, "env.max_episode_steps": 3}
    tasks, submit = [], ThreadPoolExecutor.submit
    monkeypatch.setattr(ThreadPoolExecutor, "submit", lambda *call: tasks.append(call[1]) or submit(*call))

    def outcome():
        run = train("counter", settings)
        [*_, last] = RunFolder(run.path).read_metrics()
        return run.agent.weights(), {name: value for name, value in last.items() if "second" not in name}

    alone = outcome()
    assert not tasks
    monkeypatch.setattr(compiled_backend, "_LEAST_SHARED_WORK", 0)
    np.testing.assert_equal(outcome(), alone)
    assert {task.__name__ for task in tasks} == {"forward", "_fill_values", "learn"}


def test_the_backend_acts_by_the_networks_policy(session):
    opened = session("2048", COMPILED, model="mlp", num_envs=8)
    opened.trainer.learner.advance(0)
    observation = opened.agent.tensors(opened.trainer.games().observation)
    opened.trainer.learner._collector.collect(1)
    with torch.no_grad():
        decision, output = (
            opened.trainer.learner._backend._decide(observation, {}),
            opened.agent.forward_step(observation, {}),
        )
        torch.testing.assert_close(
            decision.log_prob, output.policy.log_prob(decision.actions), atol=1e-4, rtol=0
        )
        for value in (decision.value, opened.trainer.learner._backend._judge(observation, {})):
            torch.testing.assert_close(value[:, 0], output.value, atol=1e-3, rtol=1e-4)


def test_draws_become_legal_choices_in_proportion():
    out = np.tile(np.log(np.float32([9, 1, 9, 3, 9, 1])), (1001, 1))
    masks, draws = (
        np.tile([False, True, False, True, False], (1001, 1)),
        np.linspace(0, 1, 1001, dtype=np.float32),
    )
    assert np.bincount(ppo_kernels.sample(out, masks, draws)[0], minlength=5) == pytest.approx(
        [0, 250, 0, 751, 0], abs=1
    )
    assert set(ppo_kernels.sample(out, masks, draws)[0]) == {1, 3}


@pytest.mark.parametrize(
    "game, settings",
    [
        ("errands", {}),
        ("counter", {"network.core": "gru"}),
        ("counter", {"auto.hidden": [48]}),
        ("counter", {"ppo.value_clip": 1}),
    ],
)
def test_other_networks_stay_with_torch(session, game, settings):
    learner = session(game, COMPILED | settings).trainer.learner
    assert learner._backend is None and learner.advance(0).steps > 0


def test_empty_masks_and_divergence_are_still_named(train):
    with pytest.raises(gameagents.RunError, match="the mask of head 'action'"):
        train("stuck", COMPILED)
    with pytest.raises(gameagents.RunError, match="diverged"):
        train("faulty", COMPILED | {"faulty.fault": "huge"})
