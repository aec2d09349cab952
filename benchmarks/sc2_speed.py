"""Measures the simulator's steps a second: python benchmarks/sc2_speed.py [--threads N]"""

import argparse
import sys
import time

import gymnasium
import numpy as np

import gameagents
from gameagents_sc2 import MINI_GAMES
from sc2_play import random_actions

GAMES = 256
TARGETS = dict.fromkeys(MINI_GAMES, 20_000) | {"MoveToBeacon": 65_000, "CollectMineralShards": 65_000}


def steps_per_second(name, choose, threads):
    """Time one episode's worth of steps, with observations and resets, and without choosing actions."""
    env = gymnasium.make_vec(f"gameagents/{name}-v0", GAMES, backend="sim", threads=threads)
    env.reset(seed=0)
    env.step(env.action_space.sample())
    observation, _ = env.reset(seed=[0] * GAMES if choose is scripted else 0)
    act, seconds, steps = choose(name, env), 0.0, MINI_GAMES[name].loops // 8
    for _ in range(steps):
        actions = act(observation)
        start = time.perf_counter()
        observation, *_ = env.step(actions)
        seconds += time.perf_counter() - start
    env.close()
    return GAMES * steps / seconds


def at_random(name, env):
    generator = np.random.default_rng(0)
    return lambda observation: random_actions(env, observation["action_mask"], generator)


def scripted(name, env):
    """All games have one seed, so that one script can play them all."""
    agent = gameagents.load("scripted", game=f"sc2/{name}", settings={"sc2.backend": "sim"})

    def act(observation):
        action = agent.act({key: value[0] for key, value in observation.items()})
        return {key: np.repeat([value], GAMES, axis=0) for key, value in action.items()}

    return act


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    threads = parser.parse_args().threads
    print("| Map | Random play | Scripted play |\n|---|--:|--:|")
    short = []
    for name, target in TARGETS.items():
        speeds = [steps_per_second(name, choose, threads) for choose in (at_random, scripted)]
        print(f"| {name} | " + " | ".join(f"{round(speed, -3):,.0f}" for speed in speeds) + " |", flush=True)
        short += [name] * (min(speeds) < target)
    if short:
        sys.exit(f"Below the target: {', '.join(short)}")


if __name__ == "__main__":
    main()
