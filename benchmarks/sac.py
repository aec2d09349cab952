"""Soft actor-critic, alone and beside Stable-Baselines3's, on one thread: python benchmarks/sac.py [ROW ...]

The rows `speed` and `halfcheetah` need `pip install '.[peers]'`. The configs were tuned on seeds 0 to 6.
"""

import os
import time
from statistics import fmean

import torch

import gameagents
from measuring import Table, chosen, scratch_folder

SEEDS = [int(seed) for seed in os.environ.get("SEEDS", "7,8,9").split(",")]
# The game's config, the steps, and the least mean return.
SCORES = {
    "pendulum": ("configs/gym/pendulum.gin", 19_900, -200),
    "cartpole": ("configs/gym/cartpole-sac.gin", 300_000, 475),
}
# Stable-Baselines3's defaults, under our names.
THEIR_SETTINGS = {
    "run.num_envs": 1,
    "model.hidden": (256, 256),
    "preprocess.vectors": [],
    "preprocess.calibrate": False,
    "sac.critic_hidden": (256, 256),
    "sac.batch_size": 256,
    "sac.steps_per_update": 1,
    "sac.n_steps": 1,
    "sac.learning_starts": 100,
    "sac.learning_rate": 3e-4,
    "sac.initial_temperature": 1,
}
SPEED_SECONDS, TURNS, LEAST_RATIO, CHEETAH_SECONDS, CHEETAH_EPISODES = 12, 3, 1.5, 45, 5


def ours(config: str, settings: dict, **arguments: object) -> gameagents.Run:
    with scratch_folder():
        gin, settings = (
            [config, "configs/learners/sac.gin"][: 1 if "sac" in config else 2],
            settings | {"run.threads": 1},
        )
        return gameagents.train(gin=gin, settings=settings, device="cpu", progress=False, **arguments)


def theirs(game: str, seconds: float, seed: int):
    from stable_baselines3 import SAC

    model, end = SAC("MlpPolicy", game, seed=seed, device="cpu"), time.monotonic() + seconds
    return model.learn(10**9, callback=lambda *_: time.monotonic() < end)


def updates_a_second() -> tuple[float, float]:
    """Acting is included. Each side gets its best turn."""
    turns = []
    for seed in range(TURNS):
        run = ours(
            "configs/gym.gin", THEIR_SETTINGS, game="gym/Pendulum-v1", minutes=SPEED_SECONDS / 60, seed=seed
        )
        steps = theirs("Pendulum-v1", SPEED_SECONDS, seed).num_timesteps
        turns.append(((run.steps - 100) / run.seconds, (steps - 100) / SPEED_SECONDS))
    return max(own for own, _ in turns), max(other for _, other in turns)


def cheetah(seed: int) -> list[tuple[int, float]]:
    """Steps and greedy mean return: theirs, ours with their settings, and ours with our config."""
    from stable_baselines3.common.evaluation import evaluate_policy

    model = theirs("HalfCheetah-v5", CHEETAH_SECONDS, seed)
    results = [(model.num_timesteps, evaluate_policy(model, model.get_env(), CHEETAH_EPISODES)[0])]
    for settings in (THEIR_SETTINGS, {}):
        run = ours(
            "configs/gym.gin", settings, game="gym/HalfCheetah-v5", minutes=CHEETAH_SECONDS / 60, seed=seed
        )
        results.append((run.steps, gameagents.evaluate(run.agent, CHEETAH_EPISODES, greedy=True).mean_return))
    return results


def main() -> None:
    torch.set_num_threads(1)
    table = Table("Row", "Steps", "Result", "Target")
    for name in chosen([*SCORES, "speed", "halfcheetah"]):
        if name in SCORES:
            config, steps, least = SCORES[name]
            runs = [ours(config, {}, steps=steps, seed=seed) for seed in SEEDS]
            scores = [gameagents.evaluate(run.agent).mean_return for run in runs]
            each = f"{', '.join(f'{own:.0f}' for own in scores)}, in {max(run.seconds for run in runs):.0f} s"
            table.row(name, f"{max(run.steps for run in runs):,}", each, least, met=min(scores) >= least)
        elif name == "speed":
            own, other = updates_a_second()
            result = f"{own:.0f} updates a second against {other:.0f}: {own / other:.2f} times"
            table.row(name, "", result, LEAST_RATIO, met=own >= LEAST_RATIO * other)
        else:
            labels = "Stable-Baselines3", "ours, its settings", "ours, our config"
            for label, results in zip(labels, zip(*map(cheetah, SEEDS), strict=True), strict=True):
                each = ", ".join(f"{own:,.0f}" for _, own in results)
                table.row(
                    f"{name}: {label}", f"{fmean(steps for steps, _ in results):,.0f}", each, "", met=True
                )
    table.finish()


if __name__ == "__main__":
    main()
