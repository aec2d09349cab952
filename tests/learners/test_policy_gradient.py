"""ACKTR, TRPO and VPG."""

import copy
import itertools

import numpy as np
import pytest
import torch

import gameagents
import toy_games
from gameagents.learners.collector import Collector
from gameagents.learners.linear_baseline import linear_baseline
from gameagents.learners.natural_gradient import conjugate_gradients, flat_gradient
from gameagents.learners.optimization import flattened
from gameagents.learners.rollout import Samples
from gameagents.learners.whole_episodes import WholeEpisodes

LEARNERS = ["acktr", "trpo", "vpg"]
QUICK = {"learner.rollout_steps": 4, "acktr.plain_steps": 1, "acktr.refresh_every": 2}
QUICK |= {"trpo.cg_iterations": 2, "trpo.critic_epochs": 1, "trpo.critic_minibatches": 2}
QUICK |= {"vpg.batch_episodes": 2}
TINY = {"run.model": "mlp", "mlp.hidden": [3], "run.threads": 1}
FULLY_CONV = {"run.model": "fully_conv", "run.threads": 1}
FULLY_CONV |= {"model.stride": 2, "model.channels": 4, "model.blocks": 1, "model.hidden": 8}
PLACES = {"run.model": "radar", "run.threads": 1}
PLACES |= {"model.directions": 4, "model.stride": 0.5, "model.width": 4, "model.hidden": [4]}


def weights_of(module):
    return flattened(list(module.parameters())).detach()


def next_samples(learner, length=4):
    return learner.samples(learner._collector.collect(length))


@pytest.mark.parametrize("size", [1, 4, 12])
def test_conjugate_gradients_equal_a_direct_solve(size):
    root = torch.randn(size + 1, size, dtype=torch.float64, generator=torch.Generator().manual_seed(size))
    matrix, target = root.T @ root + 0.1 * torch.eye(size), root[0] + 1
    solution = conjugate_gradients(matrix.mv, target, 2 * size)
    torch.testing.assert_close(solution, torch.linalg.solve(matrix, target), rtol=1e-3, atol=1e-4)
    rough = conjugate_gradients(matrix.mv, target, 2)
    torch.testing.assert_close(rough @ matrix @ rough, rough @ target)
    assert not conjugate_gradients(matrix.mv, 0 * target, 5).any()


@pytest.mark.parametrize("model, samples_at_once", [(TINY, None), (TINY, 2), (PLACES, None)])
def test_the_fisher_product_equals_that_of_the_explicit_matrix(session, model, samples_at_once):
    settings = {"errands.height": 1, "errands.width": 2, "trpo.samples_at_once": samples_at_once}
    learner = session("errands", model | settings, learner="trpo", num_envs=1).trainer.learner
    for weight in learner._weights:
        torch.nn.init.normal_(weight, std=0.5)
    # Every action in one state, each weighted by its probability: the expectation itself.
    state = next_samples(learner, 1).inputs | {"legal": torch.tensor([[False, True, True, False]])}
    choices = torch.tensor([(1, 0, 0), (1, 1, 0), (2, 0, 0), (2, 0, 1), (2, 0, 2)])
    inputs = {name: value.repeat_interleave(5, 0) for name, value in state.items()}
    actions = dict(zip(("function", "point", "word"), choices.T, strict=True))
    log_probs = learner.network(inputs).policy.log_prob(actions)
    probs = log_probs.detach().exp()
    assert probs.sum() == pytest.approx(1)
    slopes = torch.stack([flat_gradient(each, learner._weights, retain_graph=True) for each in log_probs])
    explicit = slopes.T @ (probs[:, None] * slopes) + learner.damping * torch.eye(slopes.shape[1])

    samples = Samples(inputs, actions, {"weight": probs})
    product = learner.damped_fisher(samples, learner._parts(samples))
    for vector in torch.randn(3, len(explicit)):
        torch.testing.assert_close(product(vector), explicit @ vector, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    "game, settings",
    [
        ("errands", FULLY_CONV | {"trpo.fisher_samples": 8}),
        ("errands", TINY | {"network.core": "gru", "network.core_size": 4, "network.critic": "separate"}),
        ("errands", PLACES),
        ("gym/Pendulum-v1", TINY | {"network.bounded_actions": "gaussian"}),
        ("gym/Pendulum-v1", TINY | {"network.bounded_actions": "beta"}),
    ],
)
def test_trpo_improves_within_its_kl_limit_even_after_fitting_the_critic(session, game, settings):
    settings = settings | {"trpo.max_kl": 0.05, "trpo.learning_rate": 0.1, "trpo.entropy_weight": 0}
    learner = session(game, QUICK | settings, learner="trpo", num_envs=8).trainer.learner
    samples, before = next_samples(learner), copy.deepcopy(learner.network)
    learner.update(samples)
    old, new = (net(samples.inputs, samples.first_state, samples.starts) for net in (before, learner.network))
    assert 0.005 < old.policy.kl(new.policy, samples.actions).mean() <= 0.05
    ratio = (new.policy.log_prob(samples.actions) - samples.columns["log_prob"]).exp()
    assert ((ratio - 1) * samples.columns["advantage"]).mean() > 0
    assert not torch.equal(old.value, new.value)


def test_trpo_undoes_a_step_that_does_not_improve(session, monkeypatch):
    learner = session("errands", TINY | QUICK | {"trpo.entropy_weight": 0}, learner="trpo").trainer.learner
    honest = learner.policy_loss

    def misleading(log_prob, columns):
        loss = honest(log_prob, columns)["policy_loss"]
        return {"policy_loss": loss - 2 * loss.detach()}  # its value rises where its gradient says it falls

    monkeypatch.setattr(learner, "policy_loss", misleading)
    before = flattened(learner._weights).detach()
    metrics = learner.advance(0).metrics
    assert metrics["grad_norm"] > 0 and metrics["step_scale"] == metrics["kl"] == 0
    assert torch.equal(flattened(learner._weights), before)


@pytest.mark.parametrize("clip", [1e-4, 1e9])
def test_acktr_scales_the_natural_step_to_its_clip_and_keeps_momentum(session, monkeypatch, clip):
    settings = {"acktr.plain_steps": 0, "acktr.kl_clip": clip, "acktr.normalize_returns": False}
    learner = session("errands", TINY | QUICK | settings, learner="acktr").trainer.learner
    weights, solve, steps = list(learner.network.parameters()), learner._kfac.solve, []

    def watched(damping):
        solution = solve(damping)
        natural, gradient = (
            flattened([pick(w) for w in weights]) for pick in (solution.get, lambda w: w.grad)
        )
        rate = 0.25 * (1 - learner.progress)
        steps.append(rate * natural * min(1, (clip / (rate**2 * natural @ gradient)) ** 0.5))
        return solution

    monkeypatch.setattr(learner._kfac, "solve", watched)
    before = weights_of(learner.network)
    metrics = [learner.advance(progress).metrics for progress in (0, 0.5)][-1]
    assert metrics["learning_rate"] == 0.125 and (metrics["step_scale"] < 1) == (clip < 1)
    torch.testing.assert_close(before - weights_of(learner.network), 0.19 * steps[0] + 0.1 * steps[1])


def test_acktr_starts_with_the_steps_of_a2c_and_its_critic_has_unit_noise(session):
    settings = TINY | {"learner.optimizer": "sgd", "learner.value_weight": 0.25, "learner.rollout_steps": 8}
    trained = []
    for name in ("a2c", "acktr"):
        learner = session("counter", settings, learner=name, num_envs=128).trainer.learner
        learner.advance(0)
        trained.append(weights_of(learner.network))
    torch.testing.assert_close(*trained)
    learner._kfac.refresh()
    block = learner._kfac._blocks[learner.network.value_head.out]
    assert block.outputs.values.item() == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("game, settings", [("uneven", {}), ("counters", {"counters.mode": "NextStep"})])
def test_each_step_of_an_ended_episode_is_given_out_once(session, game, settings):
    opened = session(game, TINY | settings | {"preprocess.calibrate": False}, num_envs=4)
    collector, store = Collector(opened.agent, opened.trainer.games()), WholeEpisodes()
    for _ in range(18):
        for _ in range(2):
            store.add(collector.collect(3))
        lengths = [each.length for each in opened.trainer.games().pop_episodes()]
        ended, given = store.ended, store.pop()
        assert ended == len(lengths) and given.steps == sum(lengths)
        times = given.inputs["observation"][given.valid].flatten().tolist()
        assert sorted(times) == sorted(itertools.chain(*map(range, lengths)))


@pytest.mark.parametrize("restart", [False, True])
def test_an_episode_that_is_cut_short_is_dropped(session, workdir, restart):
    settings = {"faulty.fault": "none" if restart else "crash", "faulty.once": "crashed"}
    opened = session("faulty", TINY | settings, num_envs=1)
    collector, store = Collector(opened.agent, opened.trainer.games()), WholeEpisodes()
    store.add(collector.collect(3))
    if restart:
        opened.trainer.games().set_state(None, 3)
    store.add(collector.collect(7))
    assert store.pop().valid[:, 0].tolist() == [False] * 3 + [True] * 5 + [False] * 2


@pytest.mark.parametrize("baseline", ["none", "linear", "learned"])
def test_vpg_learns_from_whole_returns_minus_the_baseline(session, monkeypatch, baseline):
    settings = {
        "vpg.baseline": baseline,
        "vpg.discount": 0.5,
        "vpg.rollout_steps": 2,
        "counter.timeout": True,
    }
    settings |= {"vpg.normalize_returns": False, "vpg.normalize_advantages": False, "learner.gae_lambda": 0}
    learner = session("counter", TINY | settings, learner="vpg", num_envs=2).trainer.learner
    batches = []
    monkeypatch.setattr(learner, "update", lambda samples: batches.append(samples.without_void()))
    for _ in range(3):
        learner.advance(0)
    [samples] = batches
    values = learner.network({"observation": torch.arange(6.0)[:, None]}).value.detach()
    later = 0.5 ** torch.arange(5, 0, -1)
    returns = 2 - 2 * later
    expected = {"none": returns, "linear": 0 * returns, "learned": returns + later * values[5] - values[:5]}
    tolerance = 0.03 if baseline == "linear" else 1e-5
    assert samples.columns["advantage"][::2].tolist() == pytest.approx(expected[baseline], abs=tolerance)


def test_the_linear_baseline_equals_least_squares_on_the_other_half():
    random = np.random.default_rng(0)
    x, time, half = random.normal(size=400), random.integers(9, size=400), np.arange(400) % 2 == 0
    returns = x - x**2 + 0.3 * time + random.normal(size=400) + 5 * half
    tensors = [torch.tensor(array) for array in (x, time, returns.astype(np.float32), half)]
    baseline = linear_baseline([tensors[0], torch.ones(400, 2)], *tensors[1:])
    features = np.stack([x, x**2, time, time**2, time**3, np.ones(400)], 1)
    for known in (half, ~half):
        direct = features[~known] @ np.linalg.lstsq(features[known], returns[known], rcond=None)[0]
        direct = direct.clip(returns[known].min(), returns[known].max())
        np.testing.assert_allclose(baseline[~known], direct, atol=0.15)


@pytest.mark.parametrize("max_ratio, ratios", [(None, [0.5, 1, 3]), (2, [0.5, 1, 2])])
def test_vpg_weights_a_reused_batch_by_truncated_ratios(session, max_ratio, ratios):
    settings = {"vpg.max_ratio": max_ratio, "vpg.epochs": 3}
    learner = session("counter", TINY | settings, learner="vpg").trainer.learner
    log_prob = torch.tensor([0.1, 0.2, 0.6]).log().requires_grad_()
    columns = {"log_prob": torch.full((3,), 0.2).log(), "advantage": -torch.ones(3)}
    learner.policy_loss(log_prob, columns)["policy_loss"].sum().backward()
    assert log_prob.grad.tolist() == pytest.approx(ratios)
    learner.advance(0)
    assert learner.get_state()["optimizer"]["step"] == 3


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize(
    "game, settings",
    [
        (
            "errands",
            FULLY_CONV | {"network.core": "lstm", "network.core_size": 4, "learner.samples_at_once": 4},
        ),
        ("gym/Pendulum-v1", TINY | {"network.critic": "separate", "env.max_episode_steps": 5}),
    ],
)
def test_a_resumed_run_ends_with_the_weights_of_an_unbroken_one(train, learner, game, settings):
    unbroken = train(game, QUICK | settings, learner=learner, steps=32)
    broken = train(game, QUICK | settings, learner=learner, steps=32, callbacks=[lambda now: now.steps >= 16])
    resumed = gameagents.resume(broken.path, plugins=[toy_games], progress=False)
    np.testing.assert_equal(resumed.agent.weights(), unbroken.agent.weights())
    heads = [weights_of(run.agent.network.heads) for run in (broken, resumed)]
    assert not torch.equal(*heads)


@pytest.mark.parametrize("learner", LEARNERS)
def test_a_model_that_points_at_places_trains_every_weight(session, learner):
    opened = session("errands", PLACES | QUICK | {"acktr.plain_steps": 0}, learner=learner, num_envs=8)
    before = copy.deepcopy(opened.agent.network)
    opened.trainer.learner.advance(0)
    for old, new in zip(before.parameters(), opened.agent.network.parameters(), strict=True):
        assert new.isfinite().all() and not torch.equal(old, new)


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize("num_envs, reward", [(1, 0), (3, 1e7)])
def test_degenerate_batches_give_finite_updates(session, learner, num_envs, reward):
    settings = {"learner.rollout_steps": 1, "counter.length": 1, "counter.reward": reward}
    settings |= {"learner.normalize_returns": False, "vpg.baseline": "linear", "vpg.batch_episodes": None}
    opened = session("counter", TINY | QUICK | settings, learner=learner, num_envs=num_envs)
    for _ in range(3):
        assert "grad_norm" in opened.trainer.learner.advance(0).metrics
    assert weights_of(opened.agent.network).isfinite().all()


@pytest.mark.parametrize("learner", LEARNERS)
def test_a_frozen_part_and_a_head_that_is_never_used_stay_as_they_are(train, monkeypatch, learner):
    deal = toy_games.Errands.deal
    monkeypatch.setattr(toy_games.Errands, "deal", lambda game: deal(game) | {"legal": np.int8([0, 1, 0, 0])})
    start = train("errands", TINY, learner="a2c", steps=16, seed=1)
    settings = {"start.agent": start.path, "start.part": "trunk", "start.freeze": True}
    network = train("errands", TINY | QUICK | settings, learner=learner, steps=24).agent.network
    assert torch.equal(weights_of(network.actor), weights_of(start.agent.network.actor))
    assert network.heads[1].out.bias.any() and not network.heads[2].out.bias.any()
