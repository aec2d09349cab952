"""`@gin.configurable` in a user's file."""

from pathlib import Path

import gin
import pytest
import torch

import gameagents

PLUGIN = """
import gin, gymnasium, numpy as np, torch
import gameagents

gin.constant("JACKPOT", 100.0)

@gin.configurable
def prize(size=1.0, times=gin.REQUIRED):
    return size * times

@gin.configurable
def doubled(amount):
    return 2 * amount

@gin.configurable
class Payout(gymnasium.Env):
    observation_space, action_space = gymnasium.spaces.Discrete(1), gymnasium.spaces.Discrete(2)

    def __init__(self, extra: float = 0.0, shape=None):
        self.extra, self.shape = extra, shape or float

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        with gin.config_scope("bonus"):
            bonus = prize()
        return 0, self.shape(prize() + bonus + self.extra), True, False, {}

@gin.configurable
def warmup(progress, peak=1.0):
    return peak * min(1, 2 * progress)

@gin.configurable
class Sign(torch.optim.Optimizer):
    def __init__(self, params, momentum=0.0):
        super().__init__(params, {"momentum": momentum})

    def step(self):
        for group in self.param_groups:
            for weight in group["params"]:
                mean = self.state[weight].setdefault("mean", torch.zeros_like(weight))
                mean.lerp_(weight.grad, 1 - group["momentum"])
                weight.data = weight.data - group["lr"] * mean.sign()

@gameagents.hookimpl
def gameagents_games():
    return [gameagents.Game("payout", Payout)]
"""
BASE = "run.game = 'payout'\nrun.num_envs = 2\nppo.rollout_steps = 4\nprize.times = 1\n"
JOB = ["run", "--plugin", "mine.py", "--gin", "my.gin", "--steps", 8, "--out", "run"]


@pytest.fixture(autouse=True)
def plugin(workdir):
    Path("mine.py").write_text(PLUGIN)
    yield
    gin.clear_config()
    gin.config._CONSTANTS.pop("JACKPOT")


@pytest.mark.parametrize(
    "lines, score",
    [
        ("", 2),
        ("prize.size = 3", 6),
        ("mine.prize.size = %SIZE\nSIZE = 3", 6),
        ("bonus/prize.size = 10", 11),
        ("prize.size = %JACKPOT", 200),
        ("Payout.extra = 5", 7),
        ("payout.shape = @doubled", 4),
        ("payout.extra = @big/prize()\nbig/prize.size = 7", 9),
        ("prize.size = @doubled()\ndoubled.amount = 4\nenv.workers = 1", 16),
    ],
)
def test_bindings_reach_the_users_code_and_are_stored_with_the_run(cli, lines, score):
    Path("my.gin").write_text(BASE + lines)
    assert f"training return {score:.2f}" in cli(*JOB).out
    gin.clear_config()
    scoring = [
        "--plugin",
        "mine.py",
        "--bind",
        "env.workers=0",
        "--episodes",
        1,
        "--record",
        "games",
        "--json",
    ]
    assert cli("eval", "run", *scoring).json["mean_return"] == score
    assert cli("replay", "verify", "games", "--plugin", "mine.py").status == 0
    if "workers" not in lines:
        assert f"training return {score:.2f}" in cli(*JOB[:4], "run/config.gin", "--out", "again").out


def test_one_runs_bindings_do_not_reach_the_next_and_the_users_own_stay(train):
    def score(*lines):
        return train("payout", ["prize.times = 1", *lines], plugins=["mine.py"]).mean_return

    assert [score("prize.size = 3"), score()] == [6, 2]
    gin.bind_parameter(gameagents.registry.module_name(Path("mine.py").resolve()) + ".prize.size", 4)
    assert score() == 8


def test_a_plugins_schedule_and_optimiser_train_and_resume_exactly(train):
    lines = ["prize.times = 1", "ppo.rollout_steps = 4", "ppo.learning_rate = @warmup", "warmup.peak = 0.01"]
    lines += ["ppo.optimizer = @Sign", "Sign.momentum = 0.9", "ppo.compiled = True"]
    rates, options = [], {"plugins": ["mine.py"], "steps": 32}
    whole = train(
        "payout", lines, callbacks=[lambda at: rates.append(at.metrics["learning_rate"])], **options
    )
    assert rates == pytest.approx([0, 0.005, 0.01, 0.01])
    part = train("payout", lines, callbacks=[lambda at: at.steps == 16], **options)
    before = part.agent.weights()["network.value_head.out.weight"].copy()
    resumed = gameagents.resume(part, plugins=["mine.py"], progress=False)
    torch.testing.assert_close(resumed.agent.weights(), whole.agent.weights(), rtol=0, atol=0)
    assert (resumed.agent.weights()["network.value_head.out.weight"] != before).any()


@pytest.mark.parametrize(
    "lines, mend, complaint",
    [
        ("ppo.clip = %gin.REQUIRED", "learner.clip=0.1", "ppo.clip is %gin.REQUIRED"),
        ("prize.size = %gin.REQUIRED", "prize.size=2", "prize.size is %gin.REQUIRED"),
        ("ppo.clip = %CLIP\nCLIP = %gin.REQUIRED", "CLIP=0.1", "CLIP is %gin.REQUIRED"),
        ("payout.extra = @doubled()", "doubled.amount=1", "missing 1 required"),
        ("prize.sise = 2", None, "doesn't have a parameter named 'sise'"),
        ("Payout.extra = 'much'", None, "must be a number"),
    ],
)
def test_what_is_missing_or_wrong_is_named_with_its_line(cli, lines, mend, complaint):
    Path("my.gin").write_text(BASE + lines)
    result = cli(*JOB)
    assert result.status == 2 and "my.gin:5: " in result.err and complaint in result.err
    assert mend is None or cli(*JOB, "--bind", mend).status == 0
