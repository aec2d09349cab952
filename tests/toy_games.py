"""Tiny games with known answers. This file is also a plugin."""

import os
import signal
import time
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv

from gameagents import Game, GameCrashed, Launch, hookimpl
from gameagents.specs import ActionSpec, Categorical, Feature, Function, Layers, Point


class Counter(gymnasium.Env):
    """Shows its step, plus `offset`. Pays `reward` a step, and `first_reward` on the first."""

    action_space = spaces.Discrete(2)
    observation_space = spaces.Box(-np.inf, np.inf, (1,))

    def __init__(
        self,
        length: int = 5,
        timeout: bool = False,
        reward: float = 1.0,
        first_reward: float | None = None,
        offset: float = 0.0,
        blind: bool = False,
    ):
        self.length, self.timeout, self.offset, self.blind = length, timeout, offset, blind
        self.reward, self.first_reward = reward, reward if first_reward is None else first_reward

    def observe(self):
        return np.array([self.offset + self.time * (not self.blind)], np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.observe(), {}

    def step(self, action):
        self.time += 1
        over = self.time >= self.length
        reward = self.first_reward if self.time == 1 else self.reward
        return self.observe(), reward, over and not self.timeout, over and self.timeout, {}


class Uneven(Counter):
    """One episode in four is 50 times as long as the others."""

    def reset(self, *, seed=None, options=None):
        result = super().reset(seed=seed)
        self.length = 100 if self.np_random.random() < 0.25 else 2
        return result


def counters(num_envs, mode: str = "NextStep"):
    makers = [lambda index=index: Counter(length=2 + index % 2) for index in range(num_envs)]
    return SyncVectorEnv(makers, autoreset_mode=mode)


class Errands(gymnasium.Env):
    """Three errands: click the lit pixel, or say the number shown. An illegal function is an error."""

    def __init__(self, height: int = 4, width: int = 6):
        self.height, self.width = height, width
        self.observation_space = spaces.Dict(
            screen=spaces.Box(0, 1, (1, height, width), np.uint8),
            number=spaces.Discrete(4),
            legal=spaces.MultiBinary(4),
        )
        self.action_space = spaces.Dict(
            function=spaces.Discrete(4), point=spaces.MultiDiscrete([width, height]), word=spaces.Discrete(3)
        )
        self.observation_spec = {"screen": Layers((Feature("lit", 2, categorical=True),), height, width)}
        self.action_spec = ActionSpec(
            {
                "function": Categorical(4, mask="legal"),
                "point": Point(height, width, over="screen"),
                "word": Categorical(3),
            },
            function_head="function",
            functions=(
                Function("wait"),
                Function("click", ("point",)),
                Function("say", ("word",)),
                Function("cheat"),
            ),
        )

    def deal(self):
        self.number = int(self.np_random.integers(6))
        self.target = self.np_random.integers([self.width, self.height])
        screen = np.zeros((1, self.height, self.width), np.uint8)
        screen[0, self.target[1], self.target[0]] = self.number >= 3
        self.legal = np.array([self.np_random.integers(2), 1, 1, 0], np.int8)
        return {"screen": screen, "number": min(self.number, 3), "legal": self.legal.copy()}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.deal(), {}

    def step(self, action):
        assert self.legal[action["function"]], "illegal function"
        if self.number >= 3:
            right = action["function"] == 1 and (action["point"] == self.target).all()
        else:
            right = action["function"] == 2 and action["word"] == self.number
        self.time += 1
        return self.deal(), float(right), self.time == 3, False, {}


class ErrandsScript:
    def __init__(self, **settings):
        pass

    def act(self, observation):
        if observation["number"] < 3:
            return {"function": 2, "point": np.zeros(2, int), "word": observation["number"]}
        _, y, x = np.argwhere(observation["screen"])[0]
        return {"function": 1, "point": np.array([x, y]), "word": 0}


class Recall(gymnasium.Env):
    """Shows one of three cues, and asks for it three steps later. Until then, only waiting is legal."""

    observation_space = spaces.Dict(cue=spaces.Discrete(4), action_mask=spaces.MultiBinary(4))
    action_space = spaces.Discrete(4)

    def observe(self):
        mask = [0, 1, 1, 1] if self.time == 3 else [1, 0, 0, 0]
        return {"cue": self.cue if self.time == 0 else 0, "action_mask": np.array(mask, np.int8)}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.cue = 0, int(self.np_random.integers(1, 4))
        return self.observe(), {}

    def step(self, action):
        assert self.observe()["action_mask"][action]
        self.time += 1
        return self.observe(), float(action == self.cue), self.time == 4, False, {}


class RecallScript:
    cue = 0

    def act(self, observation):
        self.cue = self.cue or observation["cue"]
        return 0 if observation["action_mask"][0] else self.cue


class Faulty(Counter):
    """Fails in the given way at its `at`th step. With `once`, a file, only the first to get there does."""

    observation_space = spaces.Box(0, 5, (1,))  # so that no random play for calibration meets the fault

    def __init__(self, fault: str = "none", at: int = 3, once: str | None = None, delay: float = 0.0):
        super().__init__()
        self.fault, self.at, self.once, self.delay, self.steps = fault, at, once, delay, 0

    def reset(self, *, seed=None, options=None):
        if self.fault == "reset" and seed != 0:
            raise ZeroDivisionError("no board")
        return super().reset(seed=seed)

    def step(self, action):
        self.steps += 1
        time.sleep(self.delay)
        observation, reward, *rest = super().step(action)
        if self.fault == "print":
            print("chatter")
            os.write(1, b"native chatter\n")
        if self.steps != self.at:
            return observation, reward, *rest
        if self.once is not None:
            try:
                Path(self.once).touch(exist_ok=False)
            except FileExistsError:
                return observation, reward, *rest
        if self.fault == "crash":
            raise GameCrashed("connection dropped")
        if self.fault == "raise":
            raise KeyError("a bug")
        if self.fault == "die":
            os.kill(os.getpid(), signal.SIGKILL)
        if self.fault == "hang":
            time.sleep(60)
        return observation, 3e38 if self.fault == "huge" else reward, *rest


class Stuck(Recall):
    def observe(self):
        return {"cue": 0, "action_mask": np.full(4, self.time < 2, np.int8)}


def scarce(length: int = 5):
    return Launch(settings={"length": length}, backend="scarce", max_envs=2)


@hookimpl
def gameagents_games():
    return [
        Game("counter", Counter),
        Game("uneven", Uneven),
        Game("counters", vector_env=counters),
        Game("errands", Errands, scripted=ErrandsScript),
        Game("recall", Recall, scripted=RecallScript),
        Game("faulty", Faulty),
        Game("stuck", Stuck),
        Game("scarce", Counter, prepare=scarce),
    ]
