"""Learners against games, on one thread: python benchmarks/learners.py [LEARNER/GAME ...]

A cell trains the game's config and the learner's, for their own budget but within the cell's limit,
and scores the final agent on 100 episodes. Set SEEDS=0 to try fewer seeds.
"""

import math
import os
from typing import NamedTuple

import gameagents
from gameagents.config.job import configure
from gameagents.registry import Registry
from measuring import Table, chosen, scratch_folder

SEEDS = [int(seed) for seed in os.environ.get("SEEDS", "0,1,2").split(",")]
BUDGET_SHARE = 0.95  # of a limit on steps, because a run finishes its last update


class Task(NamedTuple):
    title: str
    config: str
    target: float
    settings: tuple[str, ...] = ()


class Cell(NamedTuple):
    published: str = ""
    """The score of the Stable-Baselines zoos, with their training steps."""
    max_steps: float = math.inf


TASKS = {
    "CartPole": Task("CartPole-v1", "configs/gym.gin", 475),
    "Pendulum": Task("Pendulum-v1", "configs/gym/pendulum.gin", -220),
    "MoveToBeacon": Task("MoveToBeacon (simulator)", "configs/sc2/units.gin", 24, ("sc2.backend = 'sim'",)),
}
CELLS = {
    "ppo/CartPole": Cell("500 (100k)", 100_000),
    "a2c/CartPole": Cell("500 (500k)", 500_000),
    "acktr/CartPole": Cell("488 (1M)", 1_000_000),
    "trpo/CartPole": Cell("500 (100k)", 100_000),
    "vpg/CartPole": Cell("", 500_000),
    "dqn/CartPole": Cell("500 (50k)", 50_000),
    "ppo/Pendulum": Cell("-172 (100k)"),
    "trpo/Pendulum": Cell("-175 (100k)"),
    "acktr/Pendulum": Cell("-214 (2M)"),
    "ppo/MoveToBeacon": Cell(),
    "a2c/MoveToBeacon": Cell(),
    "acktr/MoveToBeacon": Cell(),
    "trpo/MoveToBeacon": Cell(),
}


class Result(NamedTuple):
    steps: int
    seconds: float
    score: float


def measure(learner: str, task: Task, cell: Cell, seed: int) -> Result:
    files = [task.config, f"configs/learners/{learner}.gin"]
    steps = int(min(configure(Registry(), files).run.steps or math.inf, BUDGET_SHARE * cell.max_steps))
    settings = [*task.settings, "run.threads = 1"]
    run = gameagents.train(gin=files, settings=settings, steps=steps, seed=seed, device="cpu", progress=False)
    return Result(run.steps, run.seconds, gameagents.evaluate(run.agent).mean_return)


def main() -> None:
    table = Table("Cell", "Game", "Steps", "Seconds", "Mean return, each seed", "Target", "Published")
    for name in chosen(list(CELLS)):
        learner, game = name.split("/")
        task, cell = TASKS[game], CELLS[name]
        with scratch_folder():
            results = [measure(learner, task, cell, seed) for seed in SEEDS]
        table.row(
            name,
            task.title,
            f"{max(result.steps for result in results):,}",
            f"{max(result.seconds for result in results):.0f}",
            ", ".join(f"{result.score:.1f}" for result in results),
            task.target,
            cell.published,
            met=all(result.score >= task.target and result.steps <= cell.max_steps for result in results),
        )
    table.finish()


if __name__ == "__main__":
    main()
