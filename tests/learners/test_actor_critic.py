import copy

import numpy as np
import pytest
import torch
from torch.utils._pytree import tree_map_only

import gameagents
from gameagents.learners.collector import Collector
from gameagents.learners.optimization import Optimizer
from gameagents.learners.rollout import Rollout
from gameagents.models.heads import ValueHead
from gameagents.training import Linear


def collect(session, length):
    return Collector(session.agent, session.trainer.games()).collect(length)


def value_at(agent, observation):
    return agent.forward_step({"observation": torch.tensor([[float(observation)]])}, {}).value.item()


@pytest.mark.parametrize(
    "settings, value",
    [({}, 10), ({"counter.timeout": False}, 2.63), ({"learner.bootstrap_time_limits": False}, 2.63)],
)
def test_a_time_limit_is_not_game_over(train, settings, value):
    # Blind to the time, and with no bootstrap at the end, the value is the mean of the five returns.
    base = {"counter.timeout": True, "counter.blind": True, "learner.discount": 0.9, "learner.gae_lambda": 1}
    base |= {"learner.rollout_steps": 10, "learner.learning_rate": 0.03, "ppo.minibatches": 1}
    assert value_at(train("counter", base | settings, steps=1200).agent, 0) == pytest.approx(value, rel=0.05)


def test_truncation_bootstraps_from_the_final_observation(session):
    opened = session("counter", {"counter.timeout": True}, num_envs=1)
    rollout = collect(opened, 7)
    expected = [value_at(opened.agent, time) for time in (1, 2, 3, 4, 5, 1, 2)]
    assert rollout.next_value[:, 0].tolist() == pytest.approx(expected, abs=1e-6)


def test_advantages_do_not_cross_episodes_and_the_last_step_counts(session):
    advantages = []
    for first_reward in (0, 1000):
        opened = session(
            "counter", {"counter.timeout": True, "counter.first_reward": first_reward}, num_envs=1
        )
        advantages.append(opened.trainer.learner.advantages(collect(opened, 6))[:, 0])
    assert (advantages[1] - advantages[0])[1:].tolist() == pytest.approx([0, 0, 0, 0, 1000])


def test_rewards_are_clipped_for_learning_and_not_in_the_score(session):
    opened = session("counter", {"counter.reward": 50, "counter.length": 1, "ppo.reward_clip": 2})
    rollout = collect(opened, 1)
    assert (opened.trainer.learner.advantages(rollout) + rollout.value)[0, 0] == pytest.approx(2)
    assert opened.trainer.learner.advance(0).episodes[0].score == 50


@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
def test_no_step_leads_from_a_final_observation_to_a_reset(session, mode):
    opened = session("counters", {"counters.mode": mode}, num_envs=2)
    rollout = collect(opened, 12)
    for game, length in enumerate((2, 3)):
        valid = rollout.valid[:, game]
        seen = rollout.inputs["observation"][valid, game, 0].tolist()
        assert len(seen) >= 8 and seen == [time % length for time in range(len(seen))]
        assert rollout.continues[valid, game].tolist() == [time < length - 1 for time in seen]
    assert set(opened.trainer.games().pop_episodes()) == {(2, 2), (3, 3)}
    assert not opened.trainer.learner.advantages(rollout)[~rollout.valid].any()


@pytest.mark.parametrize("core", [None, "lstm", "gru"])
@pytest.mark.parametrize("critic", ["shared", "separate"])
def test_the_update_sees_the_policy_that_acted(session, core, critic):
    settings = {
        "network.core": core,
        "network.critic": critic,
        "ppo.learning_rate": 0,
        "ppo.rollout_steps": 5,
    }
    opened = session("errands", settings | {"ppo.clip": 1e-4, "ppo.epochs": 1}, num_envs=6)
    for head in opened.agent.network.heads:
        torch.nn.init.normal_(head.out.weight)
    for _ in range(2):
        metrics = opened.trainer.learner.advance(0).metrics
        assert metrics["kl"] < 1e-7 and metrics["clip_fraction"] == 0 and metrics["entropy"] > 0


@pytest.mark.parametrize("learner", ["a2c", "ppo"])
@pytest.mark.parametrize("num_envs, rollout_steps, reward", [(1, 1, 1), (3, 7, 0), (3, 7, 1e7)])
def test_degenerate_batches_give_finite_updates(session, learner, num_envs, rollout_steps, reward):
    settings = {"learner.rollout_steps": rollout_steps, "counter.length": 1, "counter.reward": reward}
    opened = session("counter", settings, learner=learner, num_envs=num_envs)
    for _ in range(3):
        advance = opened.trainer.learner.advance(0)
        assert advance.steps == num_envs * rollout_steps and np.isfinite(list(advance.metrics.values())).all()


def test_gradients_in_parts_add_up_to_the_whole(train):
    settings = {"a2c.optimizer": "sgd", "a2c.learning_rate": 0.1}
    whole = train("errands", settings, learner="a2c", steps=16).agent.weights()
    parts = train("errands", settings | {"a2c.samples_at_once": 5}, learner="a2c", steps=16).agent.weights()
    for name, array in whole.items():
        np.testing.assert_allclose(parts[name], array, atol=1e-6)


def test_the_kl_limit_ends_an_update(session):
    steps = []
    for limit in (None, 1e-9):
        learner = session("errands", {"ppo.max_kl": limit}).trainer.learner
        learner.advance(0)
        steps.append(int(learner.get_state()["optimizer"]["step"]))
    assert steps == [16, 1]


def test_a_separate_critic_has_its_own_rate(session):
    settings = {"network.critic": "separate", "ppo.critic_learning_rate": 0, "ppo.optimizer": "RMSProp"}
    opened = session("errands", settings)
    before = {name: array.copy() for name, array in opened.agent.weights().items()}
    opened.trainer.learner.advance(0)
    changed = {
        name.split(".")[1] for name, array in opened.agent.weights().items() if (array != before[name]).any()
    }
    assert "actor" in changed and "critic" not in changed


def test_gradients_are_clipped(session):
    settings = {
        "a2c.optimizer": "sgd",
        "a2c.learning_rate": 1,
        "a2c.max_grad_norm": 0.01,
        "a2c.normalize_returns": False,
    }
    opened = session("counter", settings, learner="a2c")
    flat = lambda: torch.nn.utils.parameters_to_vector(opened.agent.network.parameters()).detach()  # noqa: E731
    before = flat()
    assert opened.trainer.learner.advance(0).metrics["grad_norm"] > 0.1
    assert (flat() - before).norm() == pytest.approx(0.01, rel=1e-3)


def test_rescaling_the_critic_keeps_its_predictions():
    head, vector, returns = ValueHead(4), torch.randn(5, 4), 100 + 7 * torch.randn(2, 50)
    before = head.to_returns(head(vector))
    for batch in returns:
        head.adapt(batch)
    torch.testing.assert_close(head.to_returns(head(vector)), before, atol=1e-3, rtol=0)
    torch.testing.assert_close((head.std, head.mean), torch.std_mean(returns, correction=0))


def test_rollouts_grow_when_a_game_allows_few_environments(session):
    opened = session("scarce", {"ppo.rollout_steps": 4}, num_envs=8)
    assert (opened.trainer.games().batch.size, opened.trainer.learner.advance(0).steps) == (2, 32)


@pytest.mark.parametrize(
    "settings, complaint",
    [
        ({"ppo.optimizer": "adamm"}, "Did you mean 'adam'"),
        ({"ppo.optimizer_options": {"beta": 1}}, "Did you mean 'betas'"),
        ({"ppo.optimizer_options": {"eps": -1}}, "epsilon"),
        ({"ppo.critic_learning_rate": 0.1}, "network.critic"),
        ({"run.model": "fully_conv"}, "needs layers"),
    ],
)
def test_combinations_that_cannot_work_are_refused_at_the_start(train, workdir, settings, complaint):
    with pytest.raises(gameagents.InputError, match=complaint):
        train("counter", settings)
    assert not list(workdir.iterdir())


@pytest.mark.parametrize("name, kind", [("adam", torch.optim.Adam), ("rmsprop", torch.optim.RMSprop)])
def test_steps_on_the_flat_weights_equal_torchs_own(name, kind):
    models = [torch.nn.Conv2d(3, 5, 2).to(memory_format=torch.channels_last) for _ in range(2)]
    models[1].load_state_dict(models[0].state_dict())
    flat, plain = (
        Optimizer(models[0].parameters(), name, {}, 0.5, "ppo"),
        kind(models[1].parameters(), 0.01, eps=1e-5),
    )
    for inputs in torch.randn(4, 2, 3, 4, 4):
        plain.zero_grad()
        for model in models:
            model(inputs).square().sum().backward()
        assert flat.step(0.01) == pytest.approx(
            torch.nn.utils.clip_grad_norm_(models[1].parameters(), 0.5).item()
        )
        plain.step()
    torch.testing.assert_close(*(model.state_dict() for model in models))


@pytest.mark.parametrize(
    "settings",
    [{}, {"network.core": "lstm", "network.critic": "separate"}, {"run.model": "sparse_fully_conv"}],
)
def test_an_update_never_waits_for_the_device(session, settings):
    """Tensors on the meta device have no values, so any wait for one raises."""
    settings = {"run.model": "units_fully_conv", "run.precision": "fp32"} | settings
    learner = session("sc2/MoveToBeacon", settings, num_envs=2).trainer.learner
    rollout = collect_on_meta(learner)
    learner.update(learner.samples(rollout))
    assert all(value.is_meta for values in learner._measures.values() for value in values)
    assert len(learner._measures["grad_norm"]) == 4


def collect_on_meta(learner):
    rollout = vars(Collector(learner.agent, learner._games).collect(4))
    rollout = tree_map_only(torch.Tensor, lambda tensor: tensor.to("meta"), rollout)
    learner.network = copy.deepcopy(learner.network).to("meta")
    weights = list(learner.network.parameters())
    learner._optimizers = {"": Optimizer(weights, "sgd", {}, 0.5, "ppo")}
    return Rollout(**rollout)


def test_a_staggered_cut_bootstraps_although_time_limits_do_not(session):
    settings = {"env.stagger_steps": 2, "ppo.bootstrap_time_limits": False, "ppo.gae_lambda": 0}
    learner = session("counter", settings | {"counter.timeout": True}, num_envs=1).trainer.learner
    rollout = learner._collector.collect(7)
    targets = (learner.advantages(rollout) + rollout.value)[:, 0]
    assert rollout.next_value[1, 0] != 0 and not rollout.continues[[1, 6]].any()
    assert targets[[1, 6]].tolist() == pytest.approx([1 + 0.99 * rollout.next_value[1, 0].item(), 1])


def test_the_discount_can_follow_a_schedule_that_stays_below_one(session):
    opened = session("counter", {"ppo.discount": Linear(0.0, 1.0), "ppo.gae_lambda": 1}, num_envs=1)
    rollout, returns = collect(opened, 5), []
    for opened.trainer.learner.progress in (0, 0.5, 1):
        returns.append((opened.trainer.learner.advantages(rollout) + rollout.value)[0, 0].item())
    assert returns == pytest.approx([1, 1 + 0.5 + 0.25 + 0.125 + 0.0625, 5])
    with pytest.raises(gameagents.InputError, match="at or below 1"):
        session("counter", {"ppo.discount": Linear(0.9, 1.1)})


def test_centring_moves_the_critic_by_its_mean_error_and_leaves_its_targets(session):
    def after_one_rollout(centred):
        settings = {"counter.reward": 50, "ppo.center_values": centred, "ppo.normalize_advantages": False}
        learner = session("counter", settings, num_envs=2).trainer.learner
        samples = learner.samples(learner.collect(0))
        return samples.columns, learner.forward(samples).value.detach()

    (plain, before), (centred, after) = after_one_rollout(False), after_one_rollout(True)
    torch.testing.assert_close(centred["target"], plain["target"])
    torch.testing.assert_close(centred["advantage"], plain["advantage"] - plain["advantage"].mean())
    torch.testing.assert_close(after, before + (plain["target"] - before).mean())
    torch.testing.assert_close(centred["value"], after)
