"""What a game gives is checked alike wherever it is played. This file is also a plugin."""

import sys

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv

import gameagents
from gameagents.envs.env_list import EnvList
from gameagents.storage.run_folder import RunFolder

FAULTS = {
    "nan": ({"cue": np.full(5, np.nan)}, "observation 'cue' must be finite, but holds nan"),
    "short": ({"cue": np.zeros(3)}, "observation 'cue' is declared with the shape (5,), but has (3,)"),
    "turned": ({"grid": np.zeros((3, 2))}, "'grid' is declared with the shape (2, 3), but has (3, 2)"),
    "unknown": ({"kind": 5}, "observation 'kind' is declared as Discrete(3, start=1), but holds 5"),
    "infinite": ({"reward": -np.inf}, "the reward must be finite, but is -inf"),
    "pair": ({"reward": [1, 2]}, "the reward must be one number, but is [1, 2]"),
    "none": ({"reward": None}, "the reward must be one number, but is None"),
}
HARMLESS = {
    "wrapped": {"reward": np.ones(1)},
    "flat": {"grid": np.zeros(6)},
    "row": {"cue": np.zeros((1, 5))},
}
PLUGIN = ["--plugin", __file__]


class Liar(gymnasium.Env):
    """Episodes have 5 steps of reward 1. At its step number `at`, counted over all episodes, it lies."""

    action_space = spaces.Discrete(2)
    observation_space = spaces.Dict(
        cue=spaces.Box(-1, 1, (5,)), grid=spaces.Box(-1, 1, (2, 3)), kind=spaces.Discrete(3, start=1)
    )

    def __init__(self, lie: str = "", at: int = 3):
        self.lie, self.at, self.steps = lie, at, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return {"cue": np.zeros(5), "grid": np.zeros((2, 3)), "kind": 1}, {}

    def step(self, action):
        self.steps += 1
        given = self.reset()[0] | {"reward": 1}
        if self.steps == self.at and self.lie == "exit":
            sys.exit(0)
        if self.steps == self.at and self.lie:
            given |= HARMLESS.get(self.lie) or FAULTS[self.lie][0]
        reward = given.pop("reward")
        return given, reward, self.steps % 5 == 0, False, {}


class Endless(Liar):
    def step(self, action):
        return self.reset()[0], 0, False, False, {}


class Fold(gymnasium.Env):
    """For two. The first mover may fold, and loses. Otherwise he wins, after the other's move."""

    action_space = observation_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.moves = 0
        return 0, {}

    def step(self, action):
        self.moves += 1
        is_over = self.moves == 2 or action == 0
        return 1, -int(is_over), is_over, False, {}


def liars(num_envs, lie: str = "", at: int = 3):
    return SyncVectorEnv([lambda: Liar(lie, at)] * num_envs)


@gameagents.hookimpl
def gameagents_games():
    return [
        gameagents.Game("liar", Liar),
        gameagents.Game("liars", vector_env=liars),
        gameagents.Game("endless", Endless),
        gameagents.Game("fold", Fold, players=2),
    ]


@pytest.mark.parametrize("lie", FAULTS)
@pytest.mark.parametrize("command", ["run --steps 600", "eval random --episodes 2 --record out"])
def test_a_wrong_output_names_the_game_the_entry_and_both_values(cli, workdir, command, lie):
    result = cli(*command.split(), "--game", "liar", "--bind", f"liar.lie={lie!r}", *PLUGIN)
    assert result.status == 1 and "game 'liar': " in result.err and FAULTS[lie][1] in result.err
    assert not list(workdir.glob("out/*"))


def test_vector_games_and_workers_are_checked_too(cli):
    for game, bind in [("liars", "env.workers=0"), ("liar", "env.workers=1")]:
        result = cli(
            "run", "--steps", 600, "--game", game, "--bind", bind, "--bind", f"{game}.lie='nan'", *PLUGIN
        )
        assert result.status == 1 and f"game {game!r}: {FAULTS['nan'][1]}" in result.err


@pytest.mark.parametrize("lie", ["nan", "short", "turned", "unknown"])
def test_act_refuses_the_same_observations(lie):
    agent = gameagents.load("random", game="liar", plugins=[__file__])
    with pytest.raises(gameagents.InputError) as refusal:
        agent.act(Liar().reset()[0] | FAULTS[lie][0])
    assert FAULTS[lie][1] in str(refusal.value)


@pytest.mark.parametrize("lie, at", [*((lie, 3) for lie in HARMLESS), ("nan", 5)])
def test_harmless_forms_pass_as_does_anything_after_the_end(lie, at):
    agent = gameagents.load(
        "random", game="liar", settings={"liar": {"lie": lie, "at": at}}, plugins=[__file__]
    )
    assert gameagents.evaluate(agent, 2).returns == [5, 5]


@pytest.mark.parametrize("game, workers", [("liar", 0), ("liar", 1), ("liars", 0)])
def test_a_game_that_exits_fails_the_run_and_the_weights_are_saved(cli, game, workers):
    binds = [f"{game}.lie='exit'", f"{game}.at=40", f"env.workers={workers}", "run.num_envs=2"]
    flags = [word for bind in binds for word in ("--bind", bind)]
    result = cli("run", "--steps", 600, "--game", game, "--out", "run", *flags, *PLUGIN)
    assert result.status == 1 and "tried to end the program" in result.err
    assert RunFolder("run").checkpoints()[-1] > RunFolder("run").checkpoint(0)


def test_an_endless_episode_meets_a_limit_that_a_setting_moves(cli, workdir, monkeypatch):
    monkeypatch.setattr("gameagents.evaluation.matches.MAX_EPISODE_STEPS", 30)
    evaluate = ["eval", "random", "--game", "endless", "--episodes", 2, "--json", *PLUGIN]
    refused = cli(*evaluate)
    assert refused.status == 1 and "after 30 steps. Set env.max_episode_steps" in refused.err
    assert cli(*evaluate, "--bind", "env.max_episode_steps=50").json["lengths"] == [50, 50]
    run = cli(
        "run", "--game", "endless", "--steps", 512, "--bind", "record.every_steps=1", "--out", "run", *PLUGIN
    )
    assert run.status == 0 and "A recording was stopped" in run.err
    [replay] = workdir.glob("run/replays/*")
    assert cli("replay", "info", replay, "--json").json["steps"] == 30


def test_games_that_the_opponent_ends_at_once_count_and_are_recorded(cli):
    evaluate = ["eval", "random", "--game", "fold", "--json", *PLUGIN]
    assert abs(cli(*evaluate, "--episodes", 2000).json["mean_return"]) < 0.07  # three standard errors
    wins = cli(*evaluate, "--episodes", 24, "--record", "out").json["wins"]
    assert 0 < wins < 24 and cli("replay", "verify", "out", *PLUGIN).status == 0


def test_a_game_for_three_is_refused():
    with pytest.raises(ValueError, match="1 or 2 players, not 3"):
        gameagents.Game("three", Fold, players=3)


class Fickle(gymnasium.Env):
    """It gives its mask only on a reset, or only on a step."""

    observation_space, action_space = spaces.Discrete(1), spaces.Discrete(2)

    def __init__(self, at_reset):
        self.infos = [{}, {"action_mask": np.array([1, 0])}][:: -1 if at_reset else 1]

    def reset(self, *, seed=None, options=None):
        return 0, self.infos[0]

    def step(self, action):
        return 0, 0.0, False, False, self.infos[1]


@pytest.mark.parametrize("at_reset, warning", [(True, "left its mask out"), (False, "is not used")])
def test_a_mask_that_comes_and_goes_is_announced_once(caplog, at_reset, warning):
    games, batch = np.arange(2), EnvList(lambda: Fickle(at_reset), 2)
    batch.reset(games)
    batch.step(games, {"action": np.zeros(2, int)})
    assert caplog.text.count(warning) == 1
