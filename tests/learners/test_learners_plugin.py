"""sac, skills, constrained and population."""

import itertools
import json
import math
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import distributions

import gameagents
import toy_games
from gameagents.policy import SquashedGaussian
from gameagents.storage.checkpoints import sha256_of
from gameagents.storage.run_folder import RunFolder
from gameagents.testing import check_game
from gameagents.training import Linear
from gameagents_learners.constrained import failures_ahead, penalized_advantage
from gameagents_learners.population import stein_gradients
from gameagents_learners.skills import draw_codes, log_likelihood

SMALL = {"errands.height": 1, "errands.width": 3, "model.hidden": [32], "learner.rollout_steps": 6}
SAC = {"sac.learning_starts": 8, "sac.batch_size": 8, "sac.critic_hidden": [16], "sac.steps_per_update": 4}
STEIN = {"population.update": "stein", "population.members": 2, "network.critic": "separate"}
RUNS = [
    ("sac", "plane", SAC | {"sac.weight_decay": 0.1}),
    ("sac", "errands", SAC | {"sac.target_share": None, "sac.n_steps": 2}),
    ("skills", "errands", {"skills.regressor": "recurrent", "skills.regressor_sees": ["function", "number"]}),
    (
        "skills",
        "plane",
        {
            "skills.latent": "gaussian",
            "skills.regressor_sees": {"position": [1]},
            "skills.regressor_noise": 0.1,
        },
    ),
    (
        "skills",
        "plane",
        {"skills.latent": "bernoulli", "skills.regressor_signs": True, "network.core": "gru"},
    ),
    (
        "constrained",
        "plane",
        {
            "plane.task": "race",
            "env.max_episode_steps": 9,
            "constrained.limit": 0.01,
            "constrained.failure_weight": 1,
            "constrained.failure_lag": 3,
            "constrained.failure_starts": 2,
        },
    ),
    ("constrained", "errands", {"network.core": "lstm"}),
    ("population", "errands", STEIN),
    ("population", "errands", {"population.members": 2, "population.learner": "a2c"}),
]


def fingerprint(agent):
    return sha256_of(agent.weights())


@pytest.mark.parametrize("learner, game, settings", RUNS)
def test_each_resumes_exactly_and_is_scored_and_reported(train, cli, toys, caplog, learner, game, settings):
    settings = SMALL | settings | {"learner.learning_rate": Linear(0.01), "env.stagger_steps": None}
    unbroken = train(game, settings, learner=learner, steps=192)
    broken = train(game, settings, learner=learner, steps=192, callbacks=[lambda status: status.steps >= 60])
    assert broken.steps < 192 and fingerprint(broken.agent) != fingerprint(unbroken.agent)
    caplog.clear()
    resumed = gameagents.resume(broken, plugins=[toy_games], progress=False)
    assert fingerprint(resumed.agent) == fingerprint(unbroken.agent) and not caplog.messages
    assert cli("eval", resumed.path, "--episodes", 2, *toys, "--json").json["method"].startswith(learner)
    assert cli("report", resumed.path, "--episodes", 2, "--out", "report.json", *toys).status == 0
    assert learner in Path("report.json").read_text()


@pytest.mark.parametrize(
    "learner, game, settings, complaint",
    [
        ("sac", "sc2/MoveToBeacon", {"sc2.functions": "all"}, "every combination"),
        ("sac", "plane", {"network.core": "gru"}, "single steps"),
        ("sac", "smac/3m", {}, "controls one seat"),
        ("skills", "plane", {"skills.regressor_sees": ["positon"]}, "Did you mean 'position'"),
        ("skills", "plane", {"skills.regressor_sees": {"position": [2]}}, "columns 0 to 1"),
        ("skills", "plane", {"skills.play": 1}, "Training needs them all"),
        ("constrained", "plane", {"constrained.cost": "fuel"}, r"env.signals = \['fuel'\]"),
        ("constrained", "plane", {"constrained.failure_weight": 1, "constrained.failure_lag": 99}, "at most"),
        ("population", "plane", {"population.update": "stein"}, "'separate'"),
        ("population", "plane", STEIN | {"population.learner": "trpo"}, "a2c"),
        ("population", "plane", {"population.play": 4}, "0 to 3"),
    ],
)
def test_what_cannot_work_is_refused(train, learner, game, settings, complaint):
    with pytest.raises(gameagents.InputError, match=complaint):
        train(game, settings, learner=learner)


def test_the_plane_is_a_sound_game_whose_race_costs_the_square_of_the_speed():
    check_game("plane", settings={"plane.task": "race"})
    env = gameagents.load("random", game="plane", settings={"plane.task": "race"}).make_env()
    totals = np.zeros(2)
    for seed in range(40):
        env.reset(seed=seed)
        for _ in range(100):
            _, reward, _, _, info = env.step(np.float32([0.5, 0]))
            totals += reward, info["cost"]
    assert totals / 40 == pytest.approx([49.25, 4.9], abs=0.7)


def test_the_squashed_gaussian_agrees_with_torchs_transforms():
    torch.manual_seed(0)
    mean, log_std = torch.tensor([[0.3, -1.0]]).expand(50_000, 2), torch.tensor([[-0.5, -1.0]])
    own = SquashedGaussian(mean, log_std, torch.tensor(1.0), torch.tensor(2.0))
    transforms = [distributions.TanhTransform(), distributions.AffineTransform(1, 2)]
    reference = distributions.TransformedDistribution(distributions.Normal(mean, log_std.exp()), transforms)
    units, log_density = own.rsample()
    wanted = reference.log_prob(own.from_units(units)).sum(1)
    torch.testing.assert_close(own.log_prob(own.from_units(units)), wanted, atol=1e-3, rtol=0)
    torch.testing.assert_close(log_density - 2 * math.log(2), wanted, atol=1e-3, rtol=0)
    assert own.entropy()[0] == pytest.approx(-own.log_prob(own.sample()).mean().item(), abs=0.02)


def one_critic(critics, index, row):
    for layer, (weight, bias) in enumerate(critics.twins[index]):
        row = (row.relu() if layer else row) @ weight + bias[0]
    return row if row.shape[-1] == 1 else row[0] + row[1:] - row[1:].mean()


def test_sacs_discrete_losses_equal_loops_over_the_legal_actions(session):
    run = session("errands", SMALL | SAC | {"sac.learning_rate": 0.02, "sac.discount": 0.7}, learner="sac")
    run.advance()
    sac, slots = run.trainer.learner, run.trainer.learner.collector.buffer.draw(6)
    buffer, temperature = sac.collector.buffer, sac.log_temperature.exp().item()

    def soft_value(critics, slot):
        inputs = sac.collector.inputs(np.array([slot]))
        values = [one_critic(critics, index, critics.encode(inputs)[0]).view(4, 3, 3) for index in (0, 1)]
        moves = (
            [(0, 0, 0)] * int(inputs["legal"][0, 0])
            + [(1, p, 0) for p in range(3)]
            + [(2, 0, w) for w in range(3)]
        )
        total = 0
        for move in moves:
            actions = dict(zip(["function", "point", "word"], torch.tensor(move)[:, None], strict=True))
            log_prob = sac.agent.network(inputs).policy.log_prob(actions).item()
            total += math.exp(log_prob) * (min(own[move].item() for own in values) - temperature * log_prob)
        return total, values

    errors = []
    for slot, reward, discount, later in zip(slots, *buffer.returns(slots, 1), strict=True):
        played = tuple(choices[slot] for choices in buffer.actions.values())
        target = reward + discount * soft_value(sac.target, later)[0]
        errors += [own[played].item() - target for own in soft_value(sac.critics, slot)[1]]
    inputs = sac.collector.inputs(slots)
    assert sac.critic_loss(slots, inputs).item() == pytest.approx(np.square(errors).mean(), rel=1e-4)
    wanted = -np.mean([soft_value(sac.critics, slot)[0] for slot in slots])
    assert sac.policy_losses(inputs)["policy_loss"].item() == pytest.approx(wanted, rel=1e-4)


def test_sacs_continuous_losses_equal_the_papers_and_leave_the_critics_without_a_gradient(session):
    run = session("gym/Pendulum-v1", SAC, learner="sac", num_envs=2)
    run.advance()
    sac, slots = run.trainer.learner, run.trainer.learner.collector.buffer.draw(5)
    inputs, temperature = sac.collector.inputs(slots), sac.log_temperature.exp()

    def soft_value(critics, inputs):
        torch.manual_seed(1)
        policy = sac.agent.network(inputs).policy
        actions = policy.choose()
        rows = torch.cat([critics.encode(inputs), actions["action"] / 2], 1)  # The torque runs from -2 to 2.
        entropy = -(policy.log_prob(actions) + math.log(2))
        return torch.minimum(
            *(one_critic(critics, n, rows)[:, 0] for n in (0, 1))
        ) + temperature * entropy, entropy

    reward, discount, later = sac.collector.buffer.returns(slots, 1)
    target = (
        torch.tensor(reward) + torch.tensor(discount) * soft_value(sac.target, sac.collector.inputs(later))[0]
    )
    rows = torch.cat(
        [sac.critics.encode(inputs), torch.tensor(sac.collector.buffer.actions["action"][slots]) / 2], 1
    )
    critic_loss = sum((one_critic(sac.critics, n, rows)[:, 0] - target).square().mean() / 2 for n in (0, 1))
    value, entropy = soft_value(sac.critics, inputs)
    torch.manual_seed(1)
    torch.testing.assert_close(sac.critic_loss(slots, inputs), critic_loss)
    torch.manual_seed(1)
    losses = sac.policy_losses(inputs)
    torch.testing.assert_close(losses["policy_loss"], -value.mean())
    (losses["policy_loss"] + losses["temperature_loss"]).backward()
    torch.testing.assert_close(sac.log_temperature.grad, entropy.mean() + 1)
    assert not any(weight.grad.any() for weight in sac.critics.parameters())


@pytest.mark.parametrize("game, frozen", [("plane", False), ("plane", True), ("errands", False)])
def test_the_critics_own_backward_pass_equals_autograds(session, game, frozen):
    critics = session(game, {"sac.critic_hidden": [8, 6]}, learner="sac").trainer.learner.critics
    rows = torch.randn(9, critics.weights[0].shape[0], requires_grad=True)
    weights = [*critics.weights, *critics.biases]
    slow = torch.stack([torch.stack([one_critic(critics, twin, row) for row in rows]) for twin in (0, 1)])
    wanted = torch.autograd.grad(slow.amin(0).sin().sum(), [rows, *weights])
    critics(rows, frozen).amin(0).sin().sum().backward()
    torch.testing.assert_close(rows.grad, wanted[0])
    torch.testing.assert_close(
        [weight.grad for weight in weights], [own * (not frozen) for own in wanted[1:]], atol=1e-4, rtol=1e-4
    )


def test_sacs_target_follows_by_its_share(session):
    run = session("plane", SAC | {"sac.target_share": 0.25}, learner="sac")
    run.advance()
    sac = run.trainer.learner
    before = sac.target.weights[0].clone()
    sac.update(0.01)
    torch.testing.assert_close(sac.target.weights[0], 0.75 * before + 0.25 * sac.critics.weights[0])


def test_sac_solves_a_masked_multi_head_task_and_knows_its_value(train):
    settings = SMALL | {"sac.steps_per_update": 8, "sac.batch_size": 64, "sac.critic_hidden": [32]}
    settings |= {"sac.learning_rate": 0.01, "sac.discount": 0, "sac.learning_starts": 200}
    agent = train("errands", settings, learner="sac", steps=2000, num_envs=16).agent
    assert gameagents.evaluate(agent, 30, greedy=True).mean_return > 2.8
    assert 0.7 < agent.value(agent.make_env().reset(seed=0)[0]) < 1.2


@pytest.mark.parametrize("latent", ["categorical", "bernoulli", "gaussian"])
def test_the_codes_likelihood_agrees_with_torch(latent):
    torch.manual_seed(0)
    codes, prediction = draw_codes(latent, 4000, 3), torch.randn(4000, 3)
    make = {
        "categorical": lambda x: distributions.OneHotCategorical(logits=x),
        "bernoulli": lambda x: distributions.Independent(distributions.Bernoulli(logits=x), 1),
        "gaussian": lambda x: distributions.Independent(distributions.Normal(x, 1), 1),
    }[latent]
    torch.testing.assert_close(log_likelihood(latent, prediction, codes), make(prediction).log_prob(codes))
    torch.testing.assert_close(codes.mean(0), make(torch.zeros(3)).mean, atol=0.05, rtol=0)


def test_skills_become_distinct_and_hippo_takes_them_over(train, cli):
    settings = {
        "plane.task": "none",
        "skills.skills": 3,
        "env.max_episode_steps": 15,
        "env.stagger_steps": 15,
    }
    settings |= {"learner.rollout_steps": 5, "skills.regressor_sees": ["velocity"], "learner.epochs": 2}
    run = train("plane", settings, learner="skills", steps=25_000, num_envs=128, out="skills")
    accuracy = [line["regressor_accuracy"] for line in RunFolder("skills").read_metrics()]
    assert accuracy[0] < 0.5 and accuracy[-1] > 0.6
    assert cli("eval", "skills", "--episodes", 30, "--json").json["roles"]["skill"].keys() == {"0", "1", "2"}
    assert cli("eval", "skills", "--bind", "skills.play=2", "--json").json["roles"] == {"skill": {"2": 1}}
    start = {"start.agent": "skills", "start.part": "skills", "start.freeze": True, "hippo.skills": 3}
    weights = train("plane", start, learner="hippo").agent.weights()
    policy = {
        key: own
        for key, own in run.agent.weights().items()
        if key.startswith(("network.actor", "network.heads", "network.cond"))
    }
    assert len(policy) > 5 and all((weights[key] == own).all() for key, own in policy.items())


@pytest.mark.parametrize("lag", [1, 3, 9])
def test_failures_ahead_equal_a_scan_of_each_episode(lag):
    torch.manual_seed(lag)
    cost, continues = (torch.rand(8, 20) < 0.15).float(), torch.rand(8, 20) < 0.8
    found = failures_ahead(cost, continues, lag)
    for time, game in itertools.product(range(8), range(20)):
        reached = [later for later in range(time, min(8, time + lag)) if continues[time:later, game].all()]
        assert found[time, game] == any(cost[later, game] for later in reached)


def test_the_penalised_advantage_is_the_lagrangians_standardised():
    reward, cost = np.float32([[1, 5, -2, 99], [0, 3, 1, -99]])
    combined = (reward - 2.5 * cost)[:3]
    found = penalized_advantage(torch.tensor(reward), torch.tensor(cost), torch.tensor([1.0, 1, 1, 0]), 2.5)
    np.testing.assert_allclose(found[:3], (combined - combined.mean()) / combined.std(), rtol=1e-5)


def test_the_predictors_chance_is_added_to_the_cost_only_after_the_first_updates(session):
    settings = {"plane.task": "race", "constrained.failure_weight": 2, "constrained.failure_starts": 1}
    learner = session("plane", settings, learner="constrained", num_envs=4).trainer.learner
    rollout = learner.collect(0)
    assert torch.equal(learner.extra_columns(rollout)["shaped_cost"], rollout.signals["cost"])
    samples = learner.samples(rollout)
    output = learner.forward(samples)
    chance, columns = learner.extras["predictor"](output.features).sigmoid(), samples.columns
    shaped = learner.extra_columns(rollout)["shaped_cost"]
    torch.testing.assert_close(shaped, rollout.signals["cost"] + 2 * chance.view(25, 4))
    wanted = -torch.where(columns["fails"] > 0, chance, 1 - chance).log() * (torch.arange(100) < 16 * 4)
    torch.testing.assert_close(learner.extra_losses(samples, output)["failure_loss"], wanted)


def test_the_multiplier_follows_the_excess_and_the_cost_comes_down(train):
    settings = {
        "plane.task": "race",
        "env.max_episode_steps": 10,
        "env.stagger_steps": 10,
        "learner.epochs": 1,
    }
    settings |= {
        "learner.rollout_steps": 10,
        "learner.discount": 0.7,
        "run.score_window": 256,
        "constrained.initial_multiplier": 8,
    }
    runs = [
        train(
            "plane",
            settings | {"constrained.limit": limit},
            learner="constrained",
            steps=100_000,
            num_envs=256,
        )
        for limit in (0.4, 100)
    ]
    tight, loose = (RunFolder(run.path).read_metrics()[-1] for run in runs)
    assert tight["multiplier"] > 5 * loose["multiplier"]
    assert tight["signal/cost"] < 0.6 * loose["signal/cost"] and tight["mean_return"] > 2


def test_stein_gradients_equal_the_papers_double_loop():
    torch.manual_seed(0)
    weights, gradients = torch.randn(2, 4, 6).double()
    median = np.median([(a - b).norm() for a, b in itertools.combinations(weights, 2)])
    ascent = torch.zeros_like(weights)
    for i, j in itertools.product(range(4), repeat=2):
        other = weights[j].clone().requires_grad_()
        kernel = torch.exp(-(other - weights[i]).square().sum() / (median**2 / math.log(5)))
        ascent[i] += (-gradients[j] * kernel.item() + 0.7 * torch.autograd.grad(kernel, other)[0]) / 4
    torch.testing.assert_close(stein_gradients(weights, gradients, 0.7), -ascent)


def test_a_high_temperature_drives_the_members_apart(train):
    def distance(temperature):
        agent = train(
            "errands", SMALL | STEIN | {"population.temperature": temperature}, learner="population"
        ).agent
        first, second = (np.concatenate([w.ravel() for w in own.weights().values()]) for own in agent.members)
        return np.linalg.norm(first - second)

    assert distance(1e4) > distance(0) + 0.1


@pytest.mark.parametrize("inner, game", [("ppo", "gym/CartPole-v1"), ("dqn", "errands")])
def test_independent_members_equal_single_runs_with_their_seeds(train, inner, game):
    settings = {
        "dqn.random_steps": 20,
        "ppo.rollout_steps": 8,
        "ppo.compiled": False,
        "ppo.epochs": 1,
        "ppo.minibatches": 2,
        "dqn.batch_size": 16,
        "learner.learning_rate": Linear(0.01),
    }
    members = {"population.members": 3, "population.learner": inner}
    run = train(game, settings | members, learner="population", steps=3 * 256, seed=1, num_envs=8)
    singles = [train(game, settings, learner=inner, steps=256, seed=seed, num_envs=8) for seed in (3, 4, 5)]
    assert [fingerprint(own) for own in run.agent.members] == [fingerprint(own.agent) for own in singles]
    best = np.argmax([own.mean_return for own in singles])
    for chosen, single in [(None, singles[best]), (1, singles[1])]:
        agent = gameagents.load(run.path, settings={"population.play": chosen}, plugins=[toy_games])
        assert gameagents.evaluate(agent, 5).returns == gameagents.evaluate(single.agent, 5).returns
    last = json.loads((run.path / "metrics.jsonl").read_text().splitlines()[-1])
    assert "member2/mean_return" in last


@pytest.mark.xdist_group("onnx")
def test_a_population_of_skills_exports_its_best_member(train):
    settings = {
        "population.members": 2,
        "population.learner": "skills",
        "network.bounded_actions": "squashed",
    }
    assert gameagents.export(train("plane", settings, learner="population").agent, "best.onnx") < 1e-3
