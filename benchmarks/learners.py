"""Learners against games, on one thread: python benchmarks/learners.py [LEARNER/GAME ...]

A cell trains the game's config and the learner's, for their own budget but within the cell's limit,
and scores the final agent on 100 episodes. Set SEEDS=0 to try fewer seeds.

A cell with a teacher learns from 20 episodes of the teacher's final agent. Its limit is half the steps
after which the teacher's last 100 training episodes first averaged the target, and its own must do so too.
"""

import math
import os
from functools import cache
from typing import NamedTuple

import gameagents
from gameagents.config.job import configure
from gameagents.registry import Registry
from measuring import Table, chosen, scratch_folder

SEEDS = [int(seed) for seed in os.environ.get("SEEDS", "0,1,2").split(",")]
BUDGET_SHARE = 0.95  # of a limit on steps, because a run finishes its last update
DEMONSTRATIONS = 20


class Task(NamedTuple):
    title: str
    config: str
    target: float
    settings: tuple[str, ...] = ()


class Cell(NamedTuple):
    published: str = ""
    """The score of the Stable-Baselines zoos, with their training steps."""
    max_steps: float = math.inf
    teacher: str | None = None


TASKS = {
    "CartPole": Task("CartPole-v1", "configs/gym/quick.gin", 475),
    "Pendulum": Task("Pendulum-v1", "configs/gym/pendulum.gin", -220),
    "MountainCar": Task("MountainCar-v0", "configs/gym/mountain-car.gin", -120),
    "MoveToBeacon": Task("MoveToBeacon (simulator)", "configs/sc2/units.gin", 24, ("sc2.backend = 'sim'",)),
}
CELLS = {
    "ppo/CartPole": Cell("500 (100k)", 100_000),
    "a2c/CartPole": Cell("500 (500k)", 500_000),
    "acktr/CartPole": Cell("488 (1M)", 1_000_000),
    "trpo/CartPole": Cell("500 (100k)", 100_000),
    "vpg/CartPole": Cell("", 500_000),
    "dqn/CartPole": Cell("500 (50k)", 50_000),
    "trpo/Pendulum": Cell("-175 (100k)"),
    "acktr/Pendulum": Cell("-214 (2M)"),
    "dqn/MountainCar": Cell(),
    "dqfd/MountainCar": Cell(teacher="dqn/MountainCar"),
    "ppo/MoveToBeacon": Cell(),
    "a2c/MoveToBeacon": Cell(),
    "acktr/MoveToBeacon": Cell(),
    "trpo/MoveToBeacon": Cell(),
}


class Result(NamedTuple):
    run: gameagents.Run
    score: float
    arrival: float
    """The steps after which a full window of training episodes first averaged the target."""
    met: bool


@cache
def measure(name: str, seed: int) -> Result:
    learner, game = name.split("/")
    task, cell = TASKS[game], CELLS[name]
    files = [task.config, f"configs/learners/{learner}.gin"]
    usual = configure(Registry(), files).run
    settings, max_steps = [*task.settings, "run.threads = 1"], cell.max_steps
    history: list[gameagents.Status] = []
    with scratch_folder():
        if cell.teacher:
            teacher = measure(cell.teacher, seed)
            gameagents.evaluate(teacher.run.agent, DEMONSTRATIONS, seed=1, record="demonstrations")
            settings.append("learner.replays = 'demonstrations'")
            max_steps = min(teacher.arrival, teacher.run.steps) / 2
        steps = int(min(usual.steps or math.inf, BUDGET_SHARE * max_steps))
        options = {"seed": seed, "device": "cpu", "progress": False, "callbacks": [history.append]}
        run = gameagents.train(gin=files, settings=settings, steps=steps, **options)
    full = (status for status in history if status.episodes >= usual.score_window)
    arrival = next((status.steps for status in full if status.mean_return >= task.target), math.inf)
    score = gameagents.evaluate(run.agent).mean_return
    in_time = run.steps <= max_steps and (not cell.teacher or arrival <= max_steps)
    return Result(run, score, arrival, met=score >= task.target and in_time)


def main() -> None:
    table = Table("Cell", "Game", "Steps", "Seconds", "Mean return, each seed", "Target", "Published")
    for name in chosen(list(CELLS)):
        task, cell = TASKS[name.split("/")[1]], CELLS[name]
        results = [measure(name, seed) for seed in SEEDS]
        steps = f"{max(result.run.steps for result in results):,}"
        if cell.teacher or any(other.teacher == name for other in CELLS.values()):
            arrivals = (f"{each.arrival:,}" if each.arrival < math.inf else "never" for each in results)
            steps += f" (at the target after {'; '.join(arrivals)})"
        table.row(
            name,
            task.title,
            steps,
            f"{max(result.run.seconds for result in results):.0f}",
            ", ".join(f"{result.score:.1f}" for result in results),
            task.target,
            cell.published,
            met=all(result.met for result in results),
        )
    table.finish()


if __name__ == "__main__":
    main()
