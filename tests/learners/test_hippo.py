import copy
import itertools
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import gameagents
import toy_games
from gameagents.agents.hierarchical import DECIDES, MANAGER_LOG_PROB, MANAGER_VALUE
from gameagents.learners.hippo import _ManagerRollout
from gameagents.learners.rollout import Rollout
from gameagents.models.levels import REMAINING, SKILL
from gameagents.replays import Replay, Steps, find_replays

SMALL = {"run.learner": "hippo", "run.model": "mlp", "mlp.hidden": [8], "run.threads": 1}
SMALL |= {"hippo.period": (2, 4), "hippo.rollout_steps": 5, "hippo.epochs": 1, "hippo.minibatches": 2}
LONG = SMALL | {"counter.length": 11, "preprocess.vectors": [{"@": "standardize"}]}


def shake(agent, size=0.3):
    """New weights leave the skills and their values alike, which would hide a mix-up."""
    with torch.no_grad():
        for weight in agent.modules.parameters():
            weight += size * torch.randn_like(weight)


def changed(before, after):
    return {name for name, array in before.items() if (array != after[name]).any()}


@pytest.mark.parametrize("period, lengths", [(3, {3}), ((2, 4), {2, 3, 4})])
def test_a_skill_is_held_for_its_period_across_rollouts_but_not_episodes(session, period, lengths):
    collector = session("counter", LONG | {"hippo.period": period}, num_envs=4).trainer.learner._collector
    rollouts = [collector.collect(4) for _ in range(6)]
    starts = torch.cat([rollout.starts for rollout in rollouts])
    decides, skill, remaining = (
        torch.cat([rollout.inputs[key] for rollout in rollouts]) for key in (DECIDES, SKILL, REMAINING)
    )
    assert torch.equal(decides[1:], starts[1:] | (remaining[:-1] == 1)) and decides[0].all()
    held = ~decides[1:]
    assert (skill.diff(dim=0)[held] == 0).all() and (remaining.diff(dim=0)[held] == -1).all()
    assert set(remaining[decides].tolist()) == lengths and set(skill.flatten().tolist()) == set(range(6))


def naive_manager_advantage(rollout, start, discount, gae_lambda):
    """Of the decision at `start`, in the first game."""
    decides, own_value = rollout.inputs[DECIDES][:, 0], rollout.inputs[MANAGER_VALUE][:, 0]
    total, factor = -own_value[start].item(), 1.0
    for time in itertools.count(start):
        if time > start and decides[time]:
            took_place = rollout.valid[time, 0]
            later = naive_manager_advantage(rollout, time, discount, gae_lambda) if took_place else 0
            return total + factor * (own_value[time] + gae_lambda * later)
        if not rollout.valid[time, 0]:
            return total + factor * rollout.value[time, 0]
        total, factor = total + factor * rollout.reward[time, 0], factor * discount
        if not rollout.continues[time, 0] or time == len(decides) - 1:
            return total + factor * rollout.next_value[time, 0]


def rollout_of(events):
    """One game, in which each step ends in one of these ways."""

    def where(*kinds):
        return torch.tensor([[event in kinds] for event in events])

    reward, value, final, own = torch.randn(4, len(events), 1, generator=torch.Generator().manual_seed(0))
    continues, valid = where("holds", "period over"), ~where("void")
    following = torch.where(continues, value.roll(-1, 0), final * where("time limit"))
    notes = {DECIDES: ~where("holds").roll(1, 0), MANAGER_VALUE: own, MANAGER_LOG_PROB: own, SKILL: own}
    steps = {"value": value, "reward": reward, "next_value": following, "log_prob": own}
    flags = {"continues": continues, "truncated": where("time limit"), "valid": valid, "starts": ~continues}
    return Rollout(inputs=notes, actions={}, first_state=None, valid_places=None, **steps, **flags)


def test_the_managers_advantages_equal_a_naive_sum_over_periods(session):
    settings = {"hippo.discount": 0.9, "hippo.manager_gae_lambda": 0.7, "hippo.returns": "n_step"}
    manager = session("counter", SMALL | settings).trainer.learner._manager
    kinds = ["holds"] * 4 + ["period over"] * 2 + ["game over", "time limit", "void"]

    @given(st.lists(st.sampled_from(kinds), min_size=10, max_size=20))
    def check(events):
        rollout = rollout_of(events)
        decisions = _ManagerRollout.of(rollout)
        times = (rollout.inputs[DECIDES] & rollout.valid).flatten().nonzero().flatten().tolist()
        expected = [float(naive_manager_advantage(rollout, time, 0.9, 0.7)) for time in times]
        assert decisions.valid_only(manager.advantages(decisions)).tolist() == pytest.approx(
            expected, abs=1e-5
        )

    check()


def test_a_cut_period_ends_in_the_value_of_its_own_skill_and_time(session):
    settings = {"counter.length": 3, "counter.timeout": True, "hippo.period": 5, "hippo.discount": 0.5}
    opened = session("counter", SMALL | settings, num_envs=1)
    shake(opened.agent)
    decisions = _ManagerRollout.of(opened.trainer.learner._collector.collect(5))
    returns = decisions.valid_only(opened.trainer.learner._manager.advantages(decisions) + decisions.value)

    def value(time, skill):
        inputs = {"observation": torch.tensor([[float(time)]]), REMAINING: torch.tensor([5.0 - time])}
        return opened.agent.network(inputs | {SKILL: skill}).value.item()

    skills = decisions.inputs[SKILL]
    at_the_time_limit, at_the_rollouts_end = 1.75 + value(3, skills[0]) / 8, 1.5 + value(2, skills[3]) / 4
    assert returns.tolist() == pytest.approx([at_the_time_limit, at_the_rollouts_end], abs=1e-5)


def naive_ppo_loss(network, rollout, actions, old_log_prob, advantage, old_value, places):
    losses, scaled = [], (advantage - advantage[places].mean()) / advantage[places].std()
    for place in map(tuple, places.nonzero()):
        policy, value, *_ = network({key: column[place][None] for key, column in rollout.inputs.items()})
        action = {key: column[place][None] for key, column in actions.items()}
        ratio = (policy.log_prob(action) - old_log_prob[place]).exp()
        gain = torch.minimum(ratio * scaled[place], ratio.clamp(0.8, 1.2) * scaled[place])
        error = value - (advantage + old_value)[place]
        losses.append(-gain + 0.5 * error**2 / 2 - 0.01 * policy.entropy(action))
    return torch.cat(losses).mean()


def test_a_step_descends_the_skills_loss_plus_the_managers_over_the_mean_period(session):
    settings = {"hippo.optimizer": "sgd", "hippo.learning_rate": 1, "hippo.max_grad_norm": None}
    settings |= {"hippo.minibatches": 1, "hippo.normalize_returns": False}
    learner = session("errands", SMALL | settings, num_envs=3).trainer.learner
    rollout = learner._collector.collect(6)
    shake(learner.agent)  # so that some ratios are clipped
    notes, twin = rollout.inputs, copy.deepcopy(learner.agent.modules)
    of_skills = rollout.actions, rollout.log_prob, learner.advantages(rollout), rollout.value, rollout.valid
    advantage = learner._manager.advantages(_ManagerRollout.of(rollout))
    of_manager = (
        {SKILL: notes[SKILL]},
        notes[MANAGER_LOG_PROB],
        advantage,
        notes[MANAGER_VALUE],
        notes[DECIDES],
    )
    loss = naive_ppo_loss(twin["network"], rollout, *of_skills)
    loss += naive_ppo_loss(twin["manager"], rollout, *of_manager) / 3
    gradients = torch.autograd.grad(loss, list(twin.parameters()))
    learner.learn(rollout)
    assert min(learner._measures[f"{level}clip_fraction"][0] for level in ("", "manager_")) > 0
    for after, before, gradient in zip(
        learner.agent.modules.parameters(), twin.parameters(), gradients, strict=True
    ):
        torch.testing.assert_close(after, before - gradient, atol=1e-5, rtol=1e-4)


BEACON = {"run.game": "sc2/MoveToBeacon", "sc2.backend": "sim", "sc2.screen": 16, "sc2.minimap": 16}
COMBINATIONS = {
    "masks": {"run.game": "errands", "network.core": "gru", "network.critic": "separate"},
    "maps": {"run.game": "errands", "run.model": "fully_conv", "fully_conv.stride": 2},
    "gaussian": {"run.game": "gym/Pendulum-v1", "preprocess.vectors": [{"@": "stack_frames"}]},
    "beta": {"run.game": "gym/Pendulum-v1", "network.bounded_actions": "beta"},
    "void steps": {"run.game": "counters"},
    "units": BEACON | {"run.model": "units"},
    "pointers": BEACON | {"run.model": "unit_graph", "network.core": "lstm", "network.core_size": 8},
}


@pytest.mark.parametrize("settings", COMBINATIONS.values(), ids=COMBINATIONS)
def test_updates_see_the_policies_that_acted_and_a_skill_reaches_every_head(session, settings):
    opened = session(None, SMALL | settings | {"hippo.learning_rate": 0, "hippo.clip": 1e-3}, num_envs=2)
    shake(opened.agent, 0.03)
    for _ in range(2):
        metrics = opened.trainer.learner.advance(0).metrics
        assert max(metrics["kl"], metrics["manager_kl"]) < 1e-6 and metrics["manager_grad_norm"] > 0
    rollout = opened.trainer.learner._collector.collect(1)
    inputs = {key: column[0] for key, column in rollout.inputs.items()}
    actions = {key: column[0] for key, column in rollout.actions.items()}
    policies = [
        opened.agent.network(inputs | {SKILL: torch.full((2,), skill)}, rollout.first_state).policy
        for skill in (0, 1)
    ]
    for name in actions:
        first, second = (policy.head(name, actions) for policy in policies)
        if getattr(first, "mask", None) is None or (first.mask.sum(1) > 1).any():
            assert not torch.equal(*(head.log_prob(actions[name]) for head in (first, second))), name


@pytest.mark.parametrize("skill_baseline", [True, False])
def test_both_levels_see_the_time_and_the_baseline_may_see_it_and_the_skill(session, skill_baseline):
    agent = session("counter", SMALL | {"hippo.skill_baseline": skill_baseline}).agent
    shake(agent)
    inputs = {SKILL: torch.tensor([0, 1, 0]), REMAINING: torch.tensor([2.0, 2.0, 3.0])}
    skills, manager = (
        level(inputs | {"observation": torch.ones(3, 1)}) for level in (agent.network, agent.manager)
    )

    def distinct(values):
        return len(values.round(decimals=4).unique())

    first = dict.fromkeys(["action", SKILL], torch.zeros(3, dtype=torch.int64))
    assert distinct(skills.policy.log_prob(first)) == 3 and distinct(manager.policy.log_prob(first)) == 2
    assert distinct(skills.value) == (3 if skill_baseline else 1)


def test_rollouts_with_few_decisions_or_none_give_finite_updates(session):
    learner = session(
        "counter", LONG | {"hippo.rollout_steps": 1, "hippo.period": 2}, num_envs=1
    ).trainer.learner
    updates = [learner.advance(0).metrics for _ in range(4)]
    assert ["manager_loss" in metrics for metrics in updates] == [True, False] * 2
    assert all(np.isfinite(list(metrics.values())).all() for metrics in updates)


def test_a_run_resumes_in_mid_period_bit_for_bit(train, cli, toys):
    settings = LONG | {"network.core": "lstm", "network.core_size": 4, "network.critic": "separate"}
    whole = train("counter", settings, steps=60)
    train("counter", settings, steps=30, out="half")
    assert cli("run", "--resume", "half", "--steps", 60, *toys).status == 0
    np.testing.assert_equal(gameagents.load("half", plugins=[toy_games]).weights(), whole.agent.weights())


def test_skills_are_reused_on_another_game_and_either_level_can_be_frozen(train):
    saved = train("counter", LONG, out="first", steps=20).agent.weights()
    reuse = {"start.agent": "first", "start.part": "skills", "start.freeze": True, "hippo.period": 7}
    reused = changed(saved, train("uneven", LONG | reuse, steps=20).agent.weights())
    assert {name for name in saved if name.startswith("manager.") and "weight" in name} < reused
    assert {name.split(".")[1] for name in reused if not name.startswith("manager.")} == {
        "value_head",
        "value_conditioner",
    }
    for level, learning in [("manager", "network.actor."), ("skills", "manager.actor.")]:
        run = train("counter", LONG | {"start.agent": "first", "hippo.freeze": level}, steps=20)
        prefixes = {name.rpartition("trunk")[0] for name in changed(saved, run.agent.weights())}
        assert prefixes & {"network.actor.", "manager.actor."} == {learning}
        assert not any(name.startswith("preprocessor.") for name in changed(saved, run.agent.weights()))


def test_the_manager_alone_learns_which_frozen_skill_pays(session):
    settings = {"errands.height": 1, "errands.width": 1, "hippo.freeze": "skills", "hippo.period": 1}
    settings |= {
        "hippo.skills": 4,
        "hippo.learning_rate": 0.02,
        "hippo.discount": 0,
        "hippo.rollout_steps": 3,
    }
    opened = session("errands", SMALL | settings | {"hippo.initial_spread": 0}, num_envs=32)
    function, _, word = (head.out.weight.data[:, -4:] for head in opened.agent.network.heads)
    function[[2, 2, 2, 1], range(4)] = word[range(3), range(3)] = 20  # three say a number, and one clicks
    for _ in range(15):
        opened.trainer.learner.advance(0)
    assert gameagents.evaluate(opened.agent, 20, greedy=True).mean_return == 3


@pytest.mark.parametrize(
    "settings, complaint",
    [
        ({"hippo.period": (4, 2)}, "shortest first"),
        ({"hippo.period": 0}, "at least 1"),
        ({"hippo.compiled": True}, "hippo.compiled"),
        ({"start.part": "skills", "start.freeze": True, "hippo.freeze": "manager"}, "not both"),
        ({"start.part": "network", "start.freeze": True}, "the part 'skills'"),
        ({"start.part": "skills", "hippo.skills": 3}, "does not fit"),
    ],
)
def test_what_cannot_work_is_refused_at_the_start(train, settings, complaint):
    train("counter", SMALL, out="first", steps=1)
    with pytest.raises(gameagents.InputError, match=complaint):
        train("counter", SMALL | {"start.agent": "first"} | settings, out="second")
    assert not Path("second").exists()


def test_greedy_play_repeats_and_its_replays_hold_the_skills(train, cli, toys):
    agent = train("counter", LONG, out="run", steps=1).agent
    assert cli("eval", "run", "--greedy", "--episodes", 1, "--record", "games", *toys).status == 0
    assert cli("eval", "run", "--replays", "games", "--json", *toys).json["agreement"] == 1
    steps = Steps.joined(list(Replay(find_replays(["games"])[0])))
    seen = steps.observation["observation"]
    assert [agent.act(each, greedy=True) for each in seen] == steps.actions["action"].tolist()
    inputs, _ = agent.perceive(agent.tensors(steps.observation), {})
    best = agent.manager(inputs | {REMAINING: torch.full((11,), 3)}).policy.choose(greedy=True)[SKILL]
    assert steps.roles["skill"].tolist() == [best[time - time % 3] for time in range(11)]
