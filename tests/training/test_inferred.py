import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import card_games
from gameagents.training.inferred import describe_agent


class Still(gymnasium.Env):
    action_space = spaces.Discrete(3)

    def __init__(self, **entries):
        self.observation_space = spaces.Dict(entries, seed=0)

    def reset(self, *, seed=None, options=None):
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), 0.0, True, False, {}


def described(train, settings=None, **entries):
    return describe_agent(train(Still(**entries), settings, steps=1).agent)


def test_each_kind_of_entry_is_named(train):
    entries = {"face": spaces.Box(0, 255, (36, 40, 3), np.uint8), "board": spaces.Box(0, 2, (6, 7), np.int8)}
    entries |= {"speed": spaces.Box(-1, 1, (2,)), "suit": spaces.Discrete(4), "name": spaces.Text(5)}
    findings = described(train, {"ppo.rollout_steps": 2}, **entries)
    assert {finding.subject: finding.detail for finding in findings if finding.subject != "model"} == {
        "observation 'face'": "a picture of 40 x 36 with 3 channels",
        "observation 'board'": "a grid of 7 x 6, with 1 category in each cell",
        "observation 'speed'": "2 numbers",
        "observation 'suit'": "1 category",
        "observation 'name'": "text of up to 5 tokens",
        "action 'action'": "one of 3, with no mask",
    }
    assert "'board', 'face' convolved" in findings[-1].detail


@pytest.mark.parametrize(
    ("entries", "settings", "remedy"),
    [
        ({"legal_moves": spaces.MultiBinary(3)}, {}, "Call it 'action_mask'"),
        ({"cells": spaces.Box(0, 2, (9,), np.int8)}, {}, "[@categories()]} and categories.count = 3"),
        ({"heights": spaces.Box(0, 1, (5, 5))}, {}, "a first axis of length 1"),
        ({"name": spaces.Text(5)}, {"run.model": "mlp"}, "run.model = 'auto'"),
    ],
)
def test_a_probable_mistake_comes_with_its_remedy(train, entries, settings, remedy):
    [note] = [finding for finding in described(train, settings, **entries) if finding.status == "note"]
    assert remedy in note.remedy


def test_the_setting_that_is_named_changes_the_reading(train):
    settings = ["preprocess.entries = {'cells': [@categories()]}", "categories.count = 3"]
    findings = described(train, settings, cells=spaces.Box(0, 2, (9,), np.int8))
    assert findings[0].detail == "9 categories" and {finding.status for finding in findings} == {"ok"}


def test_a_run_and_the_check_both_say_it(cli):
    flag, line = (
        ("--plugin", card_games.__file__),
        "action 'discards': any of the set 'hand', masked by playable",
    )
    assert line in cli("plugin", "check", "flush", *flag).out
    assert line in cli("run", "--game", "flush", "--steps", 1, "--bind", "run.num_envs=1", *flag).err
