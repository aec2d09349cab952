"""These need a GPU, and are skipped without one."""

import numpy as np
import pytest
import torch

import gameagents
import toy_games
from gameagents.evaluation.matches import weights_sha256
from gameagents.learners.collector import Collector

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")

SMALL = {"learner.rollout_steps": 8, "learner.random_steps": 16, "learner.batch_size": 8}
STAGES = [{"@": "stage", "acts_when": "step < 1", "settings": {"run.steps": 48}}, {"@": "stage"}]
SIMULATED = {"sc2.backend": "sim", "sc2.max_loops": 80, "ppo.rollout_steps": 8}


@pytest.fixture
def hidden_gpu():
    """Here it is not."""


@pytest.mark.parametrize(
    "settings",
    [
        *({"run.learner": name} for name in ("a2c", "ppo", "acktr", "trpo", "vpg", "dqn", "hippo")),
        {"network.core": "lstm", "run.precision": "auto", "run.model": "fully_conv"},
        {"run.precision": "auto", "run.model": "sparse_fully_conv"},
        {
            "run.learner": "federated",
            "federated.levels": 8,
            "federated.local_updates": 1,
            "federated.clients": 2,
        },
        {"curriculum.stages": STAGES, "curriculum.models": "separate"},
        {"run.learners": 2, "network.core": "gru"},
    ],
    ids=str,
)
def test_a_run_on_cuda_resumes_there_and_on_the_cpu_and_plays_on_both(train, settings):
    run = train("errands", SMALL | settings, device="cuda")
    for device in ("cuda", "cpu", "cuda"):
        steps = run.steps + 64
        run = gameagents.resume(run, steps=steps, device=device, plugins=[toy_games], progress=False)
        assert run.steps >= steps
    agent = gameagents.load(run, plugins=[toy_games])
    for device in ("cpu", "cuda"):
        assert gameagents.evaluate(agent, 2, device=device).lengths == [3, 3]


@pytest.mark.parametrize(
    "name", ["MoveToBeacon", "BuildMarines", "FindAndDefeatZerglings", "marauders", "2048"]
)
def test_a_shipped_agent_judges_alike_on_both_devices(name):
    agent = gameagents.load(f"zoo/{name}")
    env, views = agent.make_env(), []
    seen = agent.interface.encode([env.reset(seed=seed)[0] for seed in range(4)], [None] * 4)
    actions = agent.player(4, greedy=True).act(np.arange(4), seen)
    for device in ("cpu", "cuda"):
        agent.to(torch.device(device))
        player = agent.player(4)
        player.act(np.arange(4), seen)
        views.append(player.assess(actions))
    np.testing.assert_allclose(views[1].value, views[0].value, rtol=0.01, atol=0.01)
    for head, log_probs in views[0].log_probs.items():
        np.testing.assert_allclose(views[1].log_probs[head], log_probs, atol=0.02)


@pytest.mark.parametrize("model", ["fully_conv", "units", "unit_graph"])
def test_an_update_never_waits_for_the_device(session, model):
    opened = session("sc2/DefeatRoaches", SIMULATED, model=model, num_envs=4, device="cuda")
    opened.advance()
    rollout = Collector(opened.agent, opened.trainer.games()).collect(8)
    before = weights_sha256(opened.agent)
    torch.cuda.set_sync_debug_mode("error")
    try:
        opened.trainer.learner.learn(rollout)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert weights_sha256(opened.agent) != before
