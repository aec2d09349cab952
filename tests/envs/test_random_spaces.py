"""Random spaces go through training, saving, loading, recording and export. This file is also a plugin."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import gameagents
from gameagents.envs.spaces import leaves

KEYS = ["value", "a b", "größe", "x.y", "0", "memory", "items"]


def draw_observation_leaf(random):
    shape = tuple(random.integers(1, 5, size=random.integers(1, 4)).tolist())
    bound = random.choice([1, 50, 1e4, np.inf])
    choices = [
        spaces.Box(-bound, bound, shape, random.choice([np.float32, np.float64])),
        spaces.Box(
            0, random.choice([3, 100]), shape, random.choice([np.uint8, np.int16, np.uint32, np.int64])
        ),
        spaces.Discrete(4, start=random.integers(-2, 3)),
        spaces.MultiDiscrete(random.integers(1, 6, size=shape[:2])),
        spaces.MultiBinary(shape[:2]),
    ]
    return choices[random.integers(len(choices))]


def draw_action_leaf(random):
    choices = [
        spaces.Discrete(random.integers(2, 6), start=random.integers(-1, 2)),
        spaces.MultiDiscrete(random.integers(2, 5, size=2)),
        spaces.MultiBinary(int(random.integers(1, 4))),
    ]
    return choices[random.integers(len(choices))]


def draw_space(random, draw_leaf, depth=2):
    kind = random.integers(3) if depth else 0
    if kind == 0:
        return draw_leaf(random)
    parts = [draw_space(random, draw_leaf, depth - 1) for _ in range(2)]
    keys = random.choice(KEYS, 2, replace=False).tolist()
    return spaces.Tuple(parts) if kind == 1 else spaces.Dict(list(zip(keys, parts, strict=True)))


def sizes_of(space):
    if isinstance(space, spaces.Discrete):
        return [space.n]
    return list(space.nvec) if isinstance(space, spaces.MultiDiscrete) else [2] * space.n


class Drawn(gymnasium.Env):
    """`number` decides its spaces, and the source and spelling of its masks. A forbidden choice raises."""

    def __init__(self, number: int = 0):
        random = np.random.default_rng(number)
        self.source, self.as_flags = ["observation", "info", "method"][number % 3], number % 2
        self.seen = draw_space(random, draw_observation_leaf)
        self.action_space = draw_space(random, draw_action_leaf)
        self.parts = list(leaves(self.action_space, "action"))
        self.observation_space = self.seen
        self.reset(seed=0)
        if self.source == "observation":
            self.observation_space = spaces.Dict(
                value=self.seen, action_mask=spaces.MultiBinary(len(self.mask))
            )
        if self.source == "method":
            self.action_masks = lambda: self.mask

    def observe(self):
        self.allowed, given = [], []
        for part in self.parts:
            is_flag = self.as_flags and isinstance(part.space, spaces.MultiBinary)
            for size in sizes_of(part.space):
                mask = self.np_random.random(size) < 0.4
                mask[0 if is_flag else self.np_random.integers(size)] = True
                self.allowed.append(mask)
                given.append(mask[1:] if is_flag else mask)
        self.mask = np.concatenate(given).astype(np.int8)
        self.seen.seed(int(self.np_random.integers(2**31)))
        if self.source == "observation":
            return {"value": self.seen.sample(), "action_mask": self.mask}, {}
        return self.seen.sample(), {"action_mask": self.mask} if self.source == "info" else {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.observe()

    def step(self, action):
        assert self.action_space.contains(action)
        parts = (np.ravel(part.pick(action) - getattr(part.space, "start", 0)) for part in self.parts)
        assert all(
            mask[choice] for mask, choice in zip(self.allowed, np.concatenate(list(parts)), strict=True)
        )
        self.time += 1
        observation, info = self.observe()
        return observation, 1.0, self.time == 3, False, info


@gameagents.hookimpl
def gameagents_games():
    return [gameagents.Game("drawn", Drawn)]


@pytest.mark.parametrize("number", range(18))
@pytest.mark.xdist_group("onnx")
def test_no_forbidden_action_is_ever_chosen(train, cli, number):
    run = train("drawn", {"drawn.number": number, "ppo.epochs": 1}, plugins=[__file__])
    agent = gameagents.load(run, plugins=[__file__])
    assert gameagents.evaluate(agent, 2, greedy=True, record="out").returns == [3, 3]
    assert cli("replay", "verify", "out", "--plugin", __file__).status == 0
    if number % 6 == 1:  # An export takes seconds. It compares the file with torch under random masks.
        assert gameagents.export(agent, "agent.onnx") < 1e-4
