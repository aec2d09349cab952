"""Hierarchical PPO beside flat PPO, on one thread: python benchmarks/hippo.py [GAME/METHOD ...]

Both train the same config for the same steps, and each final agent plays 100 fresh episodes.
Set SEEDS=0 to try fewer seeds.
"""

import os
import time
from statistics import fmean
from typing import NamedTuple

import gameagents
from measuring import Table, chosen, scratch_folder


class Task(NamedTuple):
    title: str
    config: str
    seeds: str
    target: float
    """For the mean over seeds. It shows that a method learns the game, not that it wins."""
    settings: tuple[str, ...] = ()


class Result(NamedTuple):
    score: float
    processor_seconds: float
    top_skill: float | None
    """The share of the steps that the most used skill played."""


TASKS = {
    "MountainCar": Task("MountainCar-v0", "configs/gym/mountain-car-ppo.gin", "0,1,2,3,4", -150),
    "Shards": Task(
        "CollectMineralShards (simulator)",
        "configs/sc2/units-shards-short.gin",
        "0,1,2",
        104,
        ("sc2.backend = 'sim'",),
    ),
}
METHODS = {
    "ppo": ("ppo",),
    "hippo": ("hippo",),
    "fixed-period": ("hippo", "hippo.period = 10"),
    "plain-baseline": ("hippo", "hippo.skill_baseline = False"),
}
ROWS = [*(f"MountainCar/{method}" for method in METHODS), "Shards/ppo", "Shards/hippo"]


def measure(task: Task, method: str, seed: int) -> Result:
    learner, *settings = METHODS[method]
    start = time.process_time()
    with scratch_folder():
        run = gameagents.train(
            gin=[task.config, f"configs/learners/{learner}.gin"],
            settings=[*task.settings, *settings, "run.threads = 1"],
            seed=seed,
            device="cpu",
            progress=False,
        )
    seconds, played = time.process_time() - start, gameagents.evaluate(run.agent)
    shares = played.roles.get("skill", {})
    return Result(played.mean_return, seconds, max(shares.values(), default=None))


def main() -> None:
    table = Table("Row", "Game", "Return, each seed", "Mean", "Target", "Top skill", "Seconds")
    for name in chosen(ROWS):
        game, method = name.split("/")
        task = TASKS[game]
        seeds = os.environ.get("SEEDS", task.seeds).split(",")
        scores, seconds, top_skills = zip(*(measure(task, method, int(seed)) for seed in seeds), strict=True)
        table.row(
            name,
            task.title,
            ", ".join(f"{score:.1f}" for score in scores),
            f"{fmean(scores):.1f}",
            task.target,
            ", ".join(f"{share:.0%}" for share in top_skills if share is not None),
            f"{min(seconds):.0f}",
            met=fmean(scores) >= task.target,
        )
    table.finish()


if __name__ == "__main__":
    main()
