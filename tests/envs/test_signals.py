"""Numbers in `info` reach rollouts, metrics, replays and scores. This file is also a plugin."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv

import gameagents
from gameagents.envs import BatchedEnv
from gameagents.learners import Collector
from gameagents.replays import Replay, find_replays
from gameagents.storage.run_folder import RunFolder

SPACE = spaces.Discrete(2)


class Toll(gymnasium.Env):
    """Four steps. The second and the last cost `toll`, and the last is a win."""

    observation_space = action_space = SPACE

    def __init__(self, toll: object = 1.5, win: object = True):
        self.infos = {2: {"cost": toll, "depth": 7}, 4: {"cost": toll, "win": win}}

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return 0, {"cost": 100}

    def step(self, action):
        self.time += 1
        return 0, 1.0, self.time == 4, False, self.infos.get(self.time, {})


class Tolls(BatchedEnv):
    def __init__(self, num_envs):
        super().__init__(num_envs, SPACE, SPACE)
        self.time = np.zeros(num_envs, int)

    def seed_games(self, games, seeds):
        pass

    def reset_games(self, games):
        self.time[games] = 0

    def step_games(self, games, actions):
        self.time[games] += 1
        return np.ones(len(games)), self.time[games] == 4, np.zeros(len(games), bool)

    def observe(self, games):
        return np.zeros(len(games), int)

    def step_info(self, games):
        return {"cost": 1.5 * (self.time[games] % 2 == 0), "win": self.time[games] == 4}


def foreign_tolls(num_envs, mode: str = "NextStep"):
    return SyncVectorEnv([Toll] * num_envs, autoreset_mode=mode)


@gameagents.hookimpl
def gameagents_games():
    return [
        gameagents.Game("toll", Toll, signals=("win",)),
        gameagents.Game("tolls", vector_env=Tolls, signals=("win",)),
        gameagents.Game("foreign", vector_env=foreign_tolls, signals=("win",)),
    ]


@pytest.mark.parametrize(
    "game, settings",
    [
        ("toll", {}),
        ("toll", {"env.workers": 1}),
        ("toll", {"env.action_repeat": 3}),
        ("toll", {"env.stagger_steps": 3}),
        ("tolls", {}),
        ("foreign", {}),
        ("foreign", {"foreign.mode": "SameStep"}),
    ],
)
def test_episodes_sums_reach_the_metrics_the_score_and_the_replays(train, game, settings):
    run = train(game, settings, plugins=[__file__], out="run")
    last = RunFolder("run").read_metrics()[-1]
    assert (last["signal/cost"], last["signal/win"]) == (3, 1)
    scored = gameagents.evaluate(run.agent, 3, record="games", settings={"env.workers": 0})
    assert scored.signals == {"cost": 3, "win": 1}
    costs = Replay(find_replays("games")[0]).signals()["cost"].tolist()
    assert costs == ([1.5, 1.5] if "env.action_repeat" in settings else [0, 1.5, 0, 1.5])


def test_a_rollout_has_each_steps_signals_and_a_cost_in_any_game(session):
    opened = session("toll", {"env.signals": ["depth"]}, num_envs=1, plugins=[__file__])
    signals = Collector(opened.agent, opened.trainer.games()).collect(5).signals
    assert {name: values[:, 0].tolist() for name, values in signals.items()} == {
        "cost": [0, 1.5, 0, 1.5, 0],
        "win": [0, 0, 0, 1, 0],
        "depth": [0, 7, 0, 0, 0],
    }
    plain = session("counter")
    assert not Collector(plain.agent, plain.trainer.games()).collect(2).signals["cost"].any()


def test_a_run_resumed_in_an_episode_keeps_its_sums(train):
    train("toll", {"ppo.rollout_steps": 3}, steps=6, plugins=[__file__], out="run")
    gameagents.resume("run", steps=12, plugins=[__file__], progress=False)
    assert RunFolder("run").read_metrics()[-1]["signal/cost"] == 3


def test_a_cost_that_is_no_number_is_no_signal_but_a_declared_one_must_be(cli):
    job = ["eval", "random", "--game", "toll", "--plugin", __file__, "--episodes", 2]
    assert "Mean cost 3 an episode" in cli(*job).out
    assert cli(*job, "--bind", "toll.toll='high'", "--json").json["signals"] == {"win": 1}
    refused = cli(*job, "--bind", "toll.win='yes'")
    assert refused.status == 1 and "the signal 'win' must be one finite number" in refused.err
