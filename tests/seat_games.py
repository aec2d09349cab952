"""Small games for several players, whose right answers are known."""

import gymnasium
import numpy as np
from gymnasium import spaces

from gameagents import Game, hookimpl
from gameagents.envs import Seats


class SeatedGame(gymnasium.Env):
    """A subclass gives `seats`, and `acting`, `rewards` and `length` in terms of `time`."""

    def __init__(self):
        self.observation_space, self.action_space = self.seats.spaces()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.cues = 0, self.np_random.integers(3, size=len(self.seats))
        return self.observe(0.0), {}

    def step(self, action):
        rewards = self.rewards(action)
        self.time += 1
        return self.observe(rewards), 0.0, self.time == self.length, False, {}

    def observe(self, rewards):
        seen = {seat: self.seen(seat) for seat in self.acting()} if self.time < self.length else {}
        return self.seats.observation(seen, rewards, [self.time / 4, *(self.cues == 0)])

    def seen(self, seat):
        return {"cue": self.cues[seat], "time": self.time, "action_mask": [1, 1, 1, 0]}


def seats(count, **options):
    parts = {"cue": spaces.Discrete(4), "time": spaces.Discrete(9), "action_mask": spaces.MultiBinary(4)}
    options |= {"state_space": spaces.Box(0, 2, (1 + count,))}
    return Seats([f"seat_{seat}" for seat in range(count)], spaces.Dict(parts), spaces.Discrete(4), **options)


class Script(SeatedGame):
    """Seat 1 dies, seat 2 joins, and seat 3 is a rival. Seat n gets 10 ** n times the step's number."""

    seats, length = seats(4, teams=(0, 0, 0, 1)), 6
    turns = ([0, 1, 3], [1], [3], [0, 2], [3], [2, 3])

    def acting(self):
        return self.turns[self.time]

    def rewards(self, action):
        return (self.time + 1) * 10.0 ** np.arange(4)


class Relay(SeatedGame):
    """Three allies see their cues in turn, and must name them a round later. All are paid at the end."""

    seats, length = seats(3, teams=(0, 0, 0)), 6

    def __init__(self, forgetful: bool = False):
        super().__init__()
        self.forgetful = forgetful

    def acting(self):
        return [self.time % 3]

    def seen(self, seat):
        return super().seen(seat) | ({"cue": 3} if self.forgetful and self.time >= 3 else {})

    def rewards(self, action):
        seat = self.time % 3
        self.right = self.right + (action[seat] == self.cues[seat]) if self.time >= 3 else 0
        return self.right * (self.time == 5)


class Contest(SeatedGame):
    """Two against one, at the same time. Each seat gets a point for naming its cue, on each of two steps."""

    seats, length = seats(3, teams=(0, 1, 0), simultaneous=True), 2

    def acting(self):
        return range(3)

    def rewards(self, action):
        return action == self.cues


class Namer:
    def act(self, observation):
        return observation["cue"]


@hookimpl
def gameagents_games():
    return [Game("script", Script), Game("relay", Relay), Game("contest", Contest, scripted=Namer)]
