"""The learner tutorial, run as it is printed, and the hooks that it uses."""

import csv
import runpy
from pathlib import Path
from types import SimpleNamespace

import gymnasium
import pytest
import torch
from gymnasium import spaces

import gameagents
import manual
import toy_games
from gameagents.learners import PPO
from gameagents.storage.run_folder import RunFolder

EXAMPLES = dict(
    zip(
        ["predictive", "curious", "careful", "vtrace"],
        manual.blocks("learner-tutorial.md", "python"),
        strict=True,
    )
)
METRICS = {
    "predictive": "reward_loss",
    "curious": "intrinsic_reward",
    "careful": "cost_value_loss",
    "vtrace": "mean_ratio",
}


@pytest.fixture(autouse=True)
def examples(workdir):
    for name, source in EXAMPLES.items():
        Path(f"{name}.py").write_text(source)


class Shortcut(gymnasium.Env):
    """Two steps. Action 1 pays a little more at the first, and costs much at the second."""

    observation_space, action_space = spaces.Discrete(3), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.place = 0
        return 0, {}

    def step(self, action):
        if self.place:
            return 0, 0.0, True, False, {"cost": 10.0 * (self.place == 2)}
        self.place = 1 + action
        return self.place, float(action), False, False, {}


class Plugin:
    def __init__(self, learner=PPO):
        self.learner = learner

    @gameagents.hookimpl
    def gameagents_games(self):
        return [gameagents.Game("shortcut", Shortcut)]

    @gameagents.hookimpl
    def gameagents_learners(self):
        return [gameagents.Learner("own", self.learner)]


def test_the_examples_are_as_short_as_promised():
    lengths = {name: sum(map(bool, source.splitlines())) for name, source in EXAMPLES.items()}
    assert lengths["predictive"] <= 20 and lengths["vtrace"] <= 60


def test_the_commands_run_and_the_report_has_the_new_loss(cli):
    for command in manual.commands("learner-tutorial.md"):
        result = cli(*command, *(["--steps", 1] if command[0] == "run" else []))
        assert result.status == 0, result.err
        if "curious.py" in command:
            assert "compiled backend is not used, as Curious may change the loss" in result.err
    with Path("predictive.csv").open(encoding="utf-8-sig") as report:
        assert float(next(csv.DictReader(report))["reward_loss"]) > 0
    plain = gameagents.load("random", game="gym/CartPole-v1").config.values["ppo"]
    assert gameagents.load("runs/predictive", plugins=["predictive.py"]).config.values["predictive"] == plain


@pytest.mark.parametrize("name", EXAMPLES)
def test_each_logs_and_resumes_exactly_with_a_recurrent_core(train, name):
    settings = {
        "learner.rollout_steps": 4,
        "network.core": "gru",
        "network.core_size": 8,
        "counter.timeout": True,
    }
    options = {"learner": name, "plugins": [toy_games, f"{name}.py"], "steps": 32}
    whole = train("counter", settings, **options)
    part = train("counter", settings, callbacks=[lambda status: status.steps == 16], **options)
    resumed = gameagents.resume(part, plugins=options["plugins"], progress=False)
    torch.testing.assert_close(resumed.agent.weights(), whole.agent.weights(), rtol=0, atol=0)
    assert len({RunFolder(run).read_metrics()[-1][METRICS[name]] for run in (whole, resumed)}) == 1


def test_an_auxiliary_head_learns(train):
    options = {"plugins": [toy_games, "predictive.py"], "steps": 1024}
    settings = {"learner.value_weight": 0, "learner.entropy_weight": 0, "learner.learning_rate": 0.01}
    run = train("counter", settings | {"counter.first_reward": 3}, learner="predictive", **options)
    first, *_, last = RunFolder(run).read_metrics()
    assert last["reward_loss"] < first["reward_loss"] / 10


def test_an_intrinsic_reward_changes_what_is_learnt_and_not_the_score(train):
    class Contrary(PPO):
        def intrinsic_rewards(self, rollout):
            return -2 * rollout.reward

    run = train(
        "shortcut", {"learner.learning_rate": 0.01}, learner="own", plugins=[Plugin(Contrary)], steps=1024
    )
    assert gameagents.evaluate(run.agent, 2, greedy=True).mean_return == 0 <= run.mean_return


@pytest.mark.parametrize("learner, cost", [("ppo", 10), ("careful", 0)])
def test_a_value_head_carries_a_later_cost_back_to_its_cause(train, learner, cost):
    """With a lambda of 0, only the cost's own critic can."""
    settings = {"learner.learning_rate": 0.003, "learner.gae_lambda": 0, "learner.rollout_steps": 4}
    run = train(
        "shortcut", settings, learner=learner, plugins=[Plugin(), "careful.py"], num_envs=16, steps=2048
    )
    assert gameagents.evaluate(run.agent, 2, greedy=True).signals == {"cost": cost}


def test_parallel_learners_share_their_extra_modules(session):
    settings = {"run.learners": 2, "learner.rollout_steps": 4}
    opened = session("counter", settings, learner="curious", num_envs=2, plugins=[toy_games, "curious.py"])
    opened.advance()
    state = opened.trainer.get_state(with_games=True)
    own, other = (each["learner"]["extra_modules"] for each in (state, state["followers"][1]))
    assert len(own) == 8
    torch.testing.assert_close(own, other, rtol=0, atol=0)


def test_a_loss_of_the_wrong_shape_is_refused(train):
    class Lopsided(PPO):
        def extra_losses(self, samples, output):
            return {"size": output.features.square()}

    with pytest.raises(gameagents.InputError, match="the extra loss 'size' must have the shape"):
        train("shortcut", learner="own", plugins=[Plugin(Lopsided)])


def test_vtrace_equals_the_sum_in_its_paper():
    torch.manual_seed(0)
    reward, value, final, log_ratio = torch.randn(4, 6, 5)
    continues, rho = torch.rand(6, 5) < 0.7, log_ratio.exp().clamp(max=1)
    rollout = SimpleNamespace(reward=reward, next_value=final, continues=continues, valid=torch.ones(6, 5))
    found = runpy.run_path("vtrace.py")["vtrace_advantages"](rollout, value, log_ratio.exp(), 0.9)
    expected = torch.zeros(6, 5)
    for start in range(6):
        for game in range(5):
            for time in range(start, 6):
                later = value[time + 1, game] if continues[time, game] and time < 5 else final[time, game]
                error = rho[time, game] * (reward[time, game] + 0.9 * later - value[time, game])
                expected[start, game] += 0.9 ** (time - start) * rho[start:time, game].prod() * error
                if not continues[time, game]:
                    break
    torch.testing.assert_close(found, expected)


def test_vtrace_solves_a_masked_multi_head_task(train):
    settings = {
        "errands.height": 1,
        "errands.width": 3,
        "learner.learning_rate": 0.01,
        "learner.discount": 0.1,
    }
    settings |= {"learner.rollout_steps": 3, "run.target_return": 2.8}
    run = train(
        "errands",
        settings,
        model="mlp",
        learner="vtrace",
        plugins=[toy_games, "vtrace.py"],
        num_envs=32,
        steps=20_000,
    )
    assert run.stop_reason == "target_return"
