"""Masks on MultiBinary actions, in each spelling and from each source. This file is also a plugin."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import gameagents


class Switches(gymnasium.Env):
    """It pays for each switch that is on, and raises on a forbidden choice. `dial` adds a Discrete head."""

    def __init__(self, spelling: str = "flags", source: str = "observation", dial: bool = False):
        self.spelling, self.source, self.dial = spelling, source, dial
        switches = spaces.MultiBinary(3)
        self.action_space = spaces.Tuple([spaces.Discrete(4), switches]) if dial else switches
        size = {"flags": 3, "pairs": 6, "free": 0}[spelling] + 4 * dial
        entries = {"action_mask": spaces.MultiBinary(size)} if source == "observation" else {}
        self.observation_space = spaces.Dict(entries | {"time": spaces.Discrete(5)})
        if source == "method":
            self.action_masks = lambda: self.mask

    def observe(self):
        self.allowed = np.array([[1, 1], [1, 0], [0, 1]])[
            self.np_random.integers(2 + (self.spelling == "pairs"), size=3)
        ]
        self.dials = self.np_random.permutation([1, 1, 0, 0])
        own = {"flags": self.allowed[:, 1], "pairs": self.allowed.ravel(), "free": []}[self.spelling]
        self.mask = np.concatenate([self.dials[: 4 * self.dial], own]).astype(np.int8)
        given = {"action_mask": self.mask}
        return {"time": self.time} | (
            given if self.source == "observation" else {}
        ), given if self.source == "info" else {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.observe()

    def step(self, action):
        assert self.action_space.contains(action)
        switches = action[1] if self.dial else action
        assert not self.dial or self.dials[action[0]]
        assert self.spelling == "free" or self.allowed[range(3), switches].all()
        self.time += 1
        observation, info = self.observe()
        return observation, int(switches.sum()), self.time == 4, False, info


class Throttle(Switches):
    def __init__(self):
        super().__init__()
        self.action_space = spaces.Box(0, 1, (3,))


@gameagents.hookimpl
def gameagents_games():
    return [gameagents.Game("switches", Switches), gameagents.Game("throttle", Throttle)]


@pytest.mark.parametrize("source", ["observation", "info", "method"])
@pytest.mark.parametrize(
    "spelling, dial", [("flags", False), ("pairs", False), ("flags", True), ("pairs", True), ("free", True)]
)
def test_no_forbidden_switch_is_chosen_in_training_playing_or_replaying(train, cli, source, spelling, dial):
    settings = {"switches": {"spelling": spelling, "source": source, "dial": dial}}
    run = train("switches", settings, plugins=[__file__])
    result = gameagents.evaluate(gameagents.load(run, plugins=[__file__]), 8, record="out")
    assert 0 < result.mean_return < 12
    assert cli("replay", "verify", "out", "--plugin", __file__).status == 0


def test_such_a_game_passes_the_plugin_check(cli):
    assert cli("plugin", "check", "switches", "--plugin", __file__).status == 0


def test_a_mask_that_nothing_can_obey_is_announced(caplog):
    gameagents.load("random", game="throttle", plugins=[__file__])
    assert "action_mask masks nothing" in caplog.text
