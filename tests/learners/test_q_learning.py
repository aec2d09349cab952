"""DQN and DQfD."""

import copy
import itertools
from pathlib import Path

import numpy as np
import pytest
import torch

import gameagents
import toy_games
from gameagents.agents.q_agent import ActionValues
from gameagents.envs.batch import take
from gameagents.learners.epsilon_greedy import EpsilonGreedy
from gameagents.models.network import NetworkOutput
from gameagents.policy.distributions import Bernoulli
from gameagents.policy.policy import Policy, usage_table
from gameagents.policy.preprocessing import StackFrames
from gameagents.specs import ActionSpec, Boolean, Categorical, Function

TINY = {"run.model": "mlp", "mlp.hidden": [4], "run.threads": 1, "run.num_envs": 8}
TINY |= {"learner.random_steps": 0, "learner.batch_size": 6, "learner.steps_per_update": 8}
TINY |= {"learner.epsilon": 0.5}


@pytest.fixture(autouse=True)
def _short_advances(monkeypatch):
    for module in ("dqn", "dqfd"):
        monkeypatch.setattr(f"gameagents.learners.{module}.UPDATES_AT_ONCE", 4)


@pytest.fixture
def demos(workdir):
    agent = gameagents.load("scripted", game="errands", plugins=[toy_games])
    gameagents.evaluate(agent, 3, record="demos")
    return {"dqfd.replays": "demos", "dqfd.pretraining_updates": 6}


def scrambled(network):
    for weight in network.parameters():
        weight.data.normal_()


def errand_values(network, inputs, dueling=True):
    """The value of every legal whole action in one observation, and the heads' scores."""
    policy, state_value, *_ = network(inputs)
    function, point, word = (policy.output(name, {})[0][0] for name in ("function", "point", "word"))
    legal = inputs["legal"][0].nonzero().flatten().tolist()
    first = function + state_value[0] - function[legal].mean() if dueling else function
    values = {(0, 0, 0): first[0]} if 0 in legal else {}
    values |= {(1, place, 0): first[1] + score - point.max() for place, score in enumerate(point)}
    values |= {(2, 0, said): first[2] + score - word.max() for said, score in enumerate(word)}
    return values, [function[legal], point, word]


@pytest.mark.parametrize("dueling", [False, True])
def test_the_best_action_head_by_head_is_the_best_of_all_legal_ones(dueling):
    heads = {"function": Categorical(3, mask="legal"), "unit": Categorical(2)}
    heads |= {"target": Categorical(3, mask="reach", given="unit"), "keys": Boolean(2)}
    functions = Function("press", ("keys",)), Function("aim", ("unit", "target")), Function("cheat")
    spec = ActionSpec(heads, function_head="function", functions=functions)
    rows = [(0, 0, 0, *keys) for keys in itertools.product((0, 1), repeat=2)]
    table = torch.tensor([*rows, (1, 0, 0, 0, 0), (1, 0, 1, 0, 0), (1, 1, 2, 0, 0)])
    actions = {**dict(zip(heads, table.T[:3], strict=False)), "keys": table[:, 3:].float()}
    targets = torch.tensor([[1, 4, 100.0], [100, 100, -5]])
    outputs = {
        "function": lambda _: torch.tensor([1, 3, 100.0]).expand(7, -1),
        "unit": lambda _: torch.tensor([0.5, 0]).expand(7, -1),
        "target": lambda unit: targets[unit],
        "keys": lambda _: Bernoulli(torch.tensor([0.25, -2]).expand(7, -1)),
    }
    masks = {"legal": [1, 1, 0], "reach": [[1, 1, 0], [0, 0, 1]]}
    masks = {key: torch.tensor([mask] * 7).bool() for key, mask in masks.items()}
    policy = Policy(spec, outputs, masks, usage_table(spec))
    values = ActionValues(NetworkOutput(policy, torch.full((7,), 10.0), None, None), dueling)
    expected = torch.tensor([0.75, -1.25, 1, -1, 0, 3, 2.5]) + 8 * dueling
    torch.testing.assert_close(values.of(actions), expected)
    assert (values.best == expected.max()).all() and (values.of(policy.choose(True)) == values.best).all()


@pytest.mark.parametrize("double, dueling", [(True, True), (False, False)])
def test_targets_equal_those_from_listing_every_legal_action(session, double, dueling):
    settings = {"dqn.double": double, "dqn.dueling": dueling, "dqn.n_steps": 2}
    learner = session("errands", TINY | settings, learner="dqn").trainer.learner
    learner.advance(0)
    for network in (learner.network, learner.target):
        scrambled(network)
        network.heads[0].out.bias.data[3] = 100  # never legal
    learner.target.value_head.mean.fill_(5), learner.target.value_head.std.fill_(2)
    slots = np.flatnonzero(learner.buffer.priorities.weights)[:12]
    expected = []
    for reward, discount, later in zip(*learner.buffer.returns(slots, 2), strict=True):
        inputs = learner.collector.inputs(np.array([later]))
        own, old = (errand_values(net, inputs, dueling)[0] for net in (learner.network, learner.target))
        best = max(own, key=(own if double else old).get)
        expected.append(reward + discount * (5 + 2 * old[best].item()))
    assert learner.targets(slots).tolist() == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    "name, replay", [("dqn", "uniform"), ("dqn", "prioritized"), ("dqfd", "prioritized")]
)
def test_an_update_equals_a_step_on_the_loss_written_out(session, monkeypatch, demos, name, replay):
    settings = {"learner.replay": replay, "learner.optimizer": "sgd", "learner.max_grad_norm": None}
    settings |= {"learner.learning_rate": 0.1, "learner.normalize_returns": False, "dqfd.margin_weight": 0.3}
    learner = session("errands", TINY | demos | settings, learner=name).trainer.learner
    while not learner.advance(0).steps:
        pass
    scrambled(learner.network)
    learner.network.value_head.std.fill_(2)
    memory, reference = learner.buffer, copy.deepcopy(learner.network)
    slots = np.flatnonzero(memory.priorities.weights)[:18:2]
    monkeypatch.setattr(memory, "draw", lambda _: slots)
    weights = (memory.priorities.weights[slots] / memory.priorities.total) ** -0.7
    losses, priorities = [], []
    for slot, target, weight in zip(slots, learner.targets(slots), weights / weights.max(), strict=True):
        values, scores = errand_values(reference, learner.collector.inputs(np.array([slot])))
        action = tuple(int(choice) for choice in take(memory.actions, slot).values())
        error, shown, hinge = values[action] - target / 2, slot < memory.kept, 0
        place = sorted({function for function, *_ in values}).index(action[0])
        for head, chosen in [(0, place), (action[0], action[action[0]])] if shown else []:
            rivals = [score + 0.4 * (index != chosen) for index, score in enumerate(scores[head])]
            hinge = hinge + max(rivals) - scores[head][chosen]
        losses.append(weight * (error**2 / 2 + 0.3 * hinge))
        priorities.append((abs(error.item()) + 0.01 + 0.1 * shown) ** 0.6 if replay == "prioritized" else 1)
    reference.zero_grad()
    torch.stack(losses).mean().backward()
    learner.update(0.5)
    for new, old in zip(learner.network.parameters(), reference.parameters(), strict=True):
        torch.testing.assert_close(new, old if old.grad is None else old - 0.1 * old.grad)
    assert memory.priorities.weights[slots].tolist() == pytest.approx(priorities, abs=1e-4)


@pytest.mark.parametrize("share", [1, 0.25])
def test_the_target_network_moves_only_when_it_is_due(session, share):
    settings = {"dqn.target_every_updates": 5, "dqn.target_share": share, "dqn.normalize_returns": False}
    learner = session("counter", TINY | settings, learner="dqn").trainer.learner
    first = copy.deepcopy(learner.network.state_dict())
    learner.advance(0)
    torch.testing.assert_close(learner.target.state_dict(), first)
    learner.update(0)
    moved = {key: first[key].lerp(new, share) for key, new in learner.network.state_dict().items()}
    torch.testing.assert_close(learner.target.state_dict(), moved)


@pytest.mark.parametrize(
    "settings, value", [({}, 2), ({"dqn.bootstrap_time_limits": False}, 1), ({"counter.timeout": False}, 1)]
)
def test_rewards_are_clipped_and_a_time_limit_is_not_game_over(session, settings, value):
    base = {"counter.timeout": True, "counter.length": 1, "counter.reward": 50, "dqn.reward_clip": 1}
    learner = session(
        "counter", TINY | base | settings | {"dqn.discount": 0.5}, learner="dqn"
    ).trainer.learner
    assert learner.advance(0).episodes[0].score == 50
    learner.target.value_head.mean.fill_(2), learner.target.value_head.std.fill_(0)
    assert set(learner.targets(learner.buffer.draw(8)).tolist()) == {value}


@pytest.mark.parametrize("progress, share", [(0, 1), (0.1, 0.515), (0.5, 0.03)])
def test_exploration_follows_its_schedule_and_stays_legal(session, progress, share):
    settings = {key: value for key, value in TINY.items() if key != "learner.epsilon"}
    settings |= {"dqn.steps_per_update": 128, "dqn.learning_rate": 0, "run.num_envs": 64}
    learner = session("errands", settings, learner="dqn", steps=1000).trainer.learner
    learner.network.heads[0].out.bias.data += torch.tensor([0, 10, 0, 100])  # the game checks legality
    assert learner.advance(progress).metrics["epsilon"] == pytest.approx(share)
    functions = learner.buffer.actions["function"][learner.buffer.priorities.weights > 0]
    assert (functions != 1).mean() == pytest.approx(share * 7 / 12, abs=0.06)


def test_parameter_noise_settles_on_changing_the_wanted_share_of_actions(session):
    settings = {"dqn.exploration": "parameter_noise", "dqn.learning_rate": 0, "dqn.normalize_returns": False}
    learner = session("errands", TINY | settings, learner="dqn").trainer.learner
    scrambled(learner.network)
    before, noise = copy.deepcopy(learner.network.state_dict()), learner._noise
    assert ["noise_scale" in learner.advance(0).metrics for _ in range(2)] == [False, True]
    inputs, shares = learner.collector.inputs(learner.buffer.draw(64)), []
    plain = learner.network(inputs).policy.choose(greedy=True)
    for _ in range(100):
        noise.renew(inputs, 0.3)
        noisy = noise.network(inputs).policy.choose(greedy=True)
        shares.append(np.any([plain[name] != noisy[name] for name in plain], 0).mean())
    assert shares[0] < 0.1 and np.median(shares[50:]) == pytest.approx(0.3, abs=0.1)
    torch.testing.assert_close(learner.network.state_dict(), before)


@pytest.mark.parametrize(
    "learner, stop, settings",
    [
        ("dqn", 2, {"dqn.exploration": "parameter_noise", "dqn.steps_per_update": 7}),
        ("dqn", 2, {"dqn.hold_steps": 3}),
        ("dqn", 2, {"dqn.replay": "uniform", "preprocess.entries": {"screen": [StackFrames(frames=2)]}}),
        ("dqfd", 1, {}),  # in pre-training
        ("dqfd", 4, {}),
    ],
)
def test_a_resumed_run_ends_with_the_weights_of_an_unbroken_one(train, demos, learner, stop, settings):
    settings = TINY | demos | settings | {"learner.memory_steps": 50, "learner.target_every_updates": 3}
    arguments, count = {"learner": learner, "steps": 128, "num_envs": 8}, itertools.count(1)
    unbroken = train("errands", settings, **arguments)
    broken = train("errands", settings, **arguments, callbacks=[lambda _: next(count) == stop])
    np.testing.assert_equal(gameagents.load(broken, plugins=[toy_games]).weights(), broken.agent.weights())
    resumed = gameagents.resume(broken, plugins=[toy_games], progress=False)
    assert broken.steps < resumed.steps
    np.testing.assert_equal(resumed.agent.weights(), unbroken.agent.weights())


def test_random_actions_are_held_and_still_make_up_their_share(session):
    opened = session("counter", {"counter.length": 1000}, num_envs=50)
    games, chosen = opened.trainer.games(), []
    exploration = EpsilonGreedy(opened.agent, games, longest=7)
    for _ in range(150):
        actions = {"action": np.zeros(50, np.int64)}
        exploration.override(actions, 0.4)
        games.step(actions)
        chosen.append(actions["action"])
    chosen = np.array(chosen)
    # Half the random actions are 1. One in four of their steps ends a detour, and few others follow at once.
    assert chosen.mean() == pytest.approx(0.2, abs=0.03)
    assert chosen[1:][chosen[:-1] == 1].mean() == pytest.approx(0.77, abs=0.04)


def test_a_run_does_not_resume_on_other_demonstrations(train, demos):
    run = train("errands", TINY | demos, learner="dqfd", steps=8)
    next(Path("demos").iterdir()).unlink()
    with pytest.raises(gameagents.InputError, match="replays have changed"):
        gameagents.resume(run, steps=100, plugins=[toy_games], progress=False)


@pytest.mark.parametrize(
    "game, settings, complaint",
    [
        ("gym/Pendulum-v1", {}, "continuous action"),
        ("counter", {"network.core": "gru"}, "recurrent core"),
        ("counter", {"network.critic": "separate", "dqn.dueling": False}, "dqn.dueling"),
        ("counter", {"run.steps": None, "run.target_return": 5}, "without a budget"),
        ("errands", {"run.model": "radar"}, "radar gives the head 'point' a distribution"),
        ("errands", {"run.learner": "dqfd"}, "dqfd.replays is not set"),
        ("counter", {"run.learner": "dqfd", "dqfd.replays": "demos"}, "does not fit the agent"),
    ],
)
def test_what_cannot_work_is_refused_at_the_start(train, demos, game, settings, complaint):
    with pytest.raises(gameagents.InputError, match=complaint):
        train(game, {"run.learner": "dqn", "run.steps": 10} | settings, steps=None)
    assert not Path("runs").exists()


@pytest.mark.xdist_group("onnx")
def test_a_saved_agent_plays_its_best_action_and_is_judged_and_exported(cli, toys, train):
    run = train("recall", TINY, learner="dqn").path
    scores = cli("eval", run, *toys, "--episodes", 3, "--record", "own", "--json").json
    assert scores["episodes"] == 3 and cli("replay", "verify", "own", *toys).status == 0
    judged = cli("eval", run, *toys, "--replays", "own", "--json").json
    assert judged["agreement"] == 1 and judged["value_error"] > 0
    pytest.importorskip("onnxruntime")
    assert gameagents.export(gameagents.load(run, plugins=[toy_games]), "agent.onnx") < 1e-3


@pytest.mark.parametrize("dueling", [False, True])
@pytest.mark.parametrize("model", ["mlp", "auto", "fully_conv", "sparse_fully_conv"])
def test_a_change_of_units_changes_no_value_and_soft_targets_blend_values(session, model, dueling):
    settings = TINY | {"run.model": model, "dqn.dueling": dueling, "dqn.learning_rate": 0}
    settings |= {"dqn.target_every_updates": 1, "dqn.target_share": 0.3}
    learner = session("errands", settings, learner="dqn").trainer.learner
    inputs = learner.collector.look()
    actions = learner.network(inputs).policy.choose()

    @torch.no_grad()
    def values(network):
        return network.value_head.to_returns(ActionValues(network(inputs), dueling).of(actions))

    before = values(learner.network)
    for _ in range(5):
        learner.advance(0)
    assert (learner.network.value_head.std != 1) == learner.network.owns_heads == (model in ("mlp", "auto"))
    for network in (learner.network, learner.target):
        torch.testing.assert_close(values(network), before, atol=1e-4, rtol=1e-4)
