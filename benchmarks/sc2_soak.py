"""Plays a million random steps on each map, checking the invariants: python benchmarks/sc2_soak.py"""

import runpy
from pathlib import Path

import gymnasium
import numpy as np

from gameagents_sc2 import MINI_GAMES
from sc2_play import random_actions

STEPS = 1_000_000
GAMES = 256

check_invariants = runpy.run_path(str(Path(__file__).parents[1] / "tests/sc2/invariants.py"))[
    "check_invariants"
]


def soak(name, functions, steps):
    env = gymnasium.make_vec(f"gameagents/{name}-v0", GAMES, backend="sim", functions=functions)
    generator = np.random.default_rng(0)
    observation, _ = env.reset(seed=0)
    episodes = 0
    for _ in range(-(-steps // GAMES)):
        observation, _, terminated, truncated, _ = env.step(
            random_actions(env, observation["action_mask"], generator)
        )
        check_invariants(env, observation)
        episodes += (terminated | truncated).sum()
    return episodes


if __name__ == "__main__":
    for name in MINI_GAMES:
        # With its own few functions, random play gets much further into a map.
        episodes = sum(soak(name, functions, STEPS // 2) for functions in ("all", None))
        print(f"{name}: {STEPS:,} steps and {episodes:,} episodes broke no invariant", flush=True)
