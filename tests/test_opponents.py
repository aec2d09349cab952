from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import gameagents
import manual
from gameagents import Game, hookimpl
from gameagents.replays import Replay, find_replays


class Nim(gymnasium.Env):
    """Take 1 or 2 of the stones. Whoever takes the last wins, so multiples of 3 are lost."""

    action_space = spaces.Discrete(2, start=1)
    observation_space = spaces.Dict(stones=spaces.Discrete(8), action_mask=spaces.MultiBinary(2))

    def __init__(self, stones: int = 7, prize: float = 1.0):
        self.start, self.prize = stones, prize

    def observe(self):
        return {"stones": self.stones, "action_mask": np.int8([1, self.stones > 1])}

    def reset(self, *, seed=None, options=None):
        self.stones = self.start
        return self.observe(), {}

    def step(self, action):
        self.stones -= action
        return self.observe(), self.prize * (self.stones == 0), self.stones == 0, False, {}


class Doubles(gymnasium.Env):
    """The sides move in the order 0, 0, 1, 1, 0, for 1, 10, 100, 1,000 and 10,000 points."""

    action_space, observation_space = spaces.Discrete(2), spaces.Dict(to_move=spaces.Discrete(2))

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return {"to_move": 0}, {}

    def step(self, action):
        self.time += 1
        return {"to_move": self.time // 2 % 2}, 10 ** (self.time - 1), self.time == 5, False, {}


class Perfect:
    def __init__(self, **settings):
        pass

    def act(self, observation):
        return observation["stones"] % 3 or 1


class Plugin:
    @hookimpl
    def gameagents_games(self):
        return [Game("nim", Nim, players=2, scripted=Perfect), Game("doubles", Doubles, players=2)]


PLUGINS = [Plugin()]
SELF_PLAY = {
    "opponent.player": "self",
    "opponent.copy_every_steps": 128,
    "ppo.learning_rate": 0.01,
    "ppo.rollout_steps": 8,
}


def outcomes(agent, **options):
    result = gameagents.evaluate(agent, 20, **options)
    return result.wins, result.draws, result.losses


def test_each_side_is_played_equally_often_and_outcomes_are_counted():
    agent = gameagents.load("scripted", game="nim", plugins=PLUGINS)
    assert outcomes(agent, opponent="scripted") == (10, 0, 10)
    assert outcomes(agent, settings={"nim.prize": 0}) == (0, 20, 0)


def test_a_side_may_move_twice_and_pays_for_the_others_rewards():
    result = gameagents.evaluate(gameagents.load("random", game="doubles", plugins=PLUGINS), 2)
    assert sorted(zip(result.returns, result.lengths, strict=True)) == [(-8911, 2), (8911, 3)]


def test_self_play_finds_perfect_play_and_the_result_can_be_an_opponent(train):
    run = train("nim", SELF_PLAY, plugins=PLUGINS, steps=4000, num_envs=16)
    assert outcomes(run.agent, opponent="scripted", greedy=True) == (10, 0, 10)
    assert gameagents.evaluate(run.agent, 2).opponent == "random"
    assert outcomes(gameagents.load("random", game="nim", plugins=PLUGINS), opponent=run)[2] > 14
    assert train("nim", {"opponent.player": run}, plugins=PLUGINS, steps=640).mean_return < 0


def test_self_play_resumes_exactly(train):
    settings = SELF_PLAY | {"network.core": "gru", "opponent.copy_every_steps": 16}
    unbroken = train("nim", settings, plugins=PLUGINS, steps=128)
    broken = train("nim", settings, plugins=PLUGINS, steps=128, callbacks=[lambda status: status.steps > 40])
    resumed = gameagents.resume(broken, plugins=PLUGINS, progress=False)
    np.testing.assert_equal(resumed.agent.weights(), unbroken.agent.weights())


def test_opponents_that_cannot_play_are_refused(train):
    with pytest.raises(gameagents.InputError, match="a game for one"):
        train("counter", {"opponent.player": "self"})
    with pytest.raises(gameagents.InputError, match="player: no agent at slef"):
        train("nim", {"opponent.player": "slef"}, plugins=PLUGINS)


def test_a_recurrent_agent_solves_a_masked_memory_task_and_a_plain_one_cannot(train):
    settings = {
        "ppo.learning_rate": 0.01,
        "ppo.entropy_weight": 0.05,  # with less, some seeds give up on one of the three cues
        "ppo.rollout_steps": 8,
        "ppo.minibatches": 1,
        "network.core_size": 32,
    }
    scores = {
        core: gameagents.evaluate(
            train("recall", settings | {"network.core": core}, steps=8000, num_envs=16).agent, 300
        ).mean_return
        for core in (None, "lstm", "gru")
    }
    assert scores[None] < 0.45 and min(scores["lstm"], scores["gru"]) > 0.95


def test_the_tutorial(cli, workdir):
    manual.write_tutorial_files(workdir)
    check, run, score, *_ = manual.commands("tutorial.md")
    assert cli(*check).status == 0
    assert cli(*run, "--steps", 15_000).status == 0
    assert cli(*score, "--json").json["wins"] > 80
    assert "wins" in cli(*score, "--episodes", 4, "--record", "games").out
    assert all(Replay(path).header.opponent == "random" for path in find_replays(["games"]))
    assert cli("replay", "verify", "games", "--plugin", "breakthrough.py").status == 0
    Path("breakthrough.py").write_text(Path("breakthrough.py").read_text().replace(".copy()", ""))
    assert "reuses its buffer" in cli(*check).out
