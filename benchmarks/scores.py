"""Trains each shipped config and scores it on 100 episodes: python benchmarks/scores.py [ROW ...]"""

import json
import math
import runpy
from pathlib import Path

from measuring import Table, chosen, gameagents, score, scratch_folder, with_interval

TESTS = Path(__file__).resolve().parent.parent / "tests"
GYM = ["--gin", "configs/gym/quick.gin"]
RECALL = ["--game", "recall", "--steps", 30_000]
CLONE = ["--gin", "configs/sc2.gin", "--gin", "configs/learners/bc.gin", "--bind", "bc.replays='demos'"]
SIMULATOR = ["--bind", "sc2.backend='sim'"]

# The arguments of `run`, and the range in which the mean return must lie.
ROWS = {
    "cartpole": (GYM, 475, math.inf),
    "frozenlake": ([*GYM, "--game", "gym/FrozenLake-v1", "--steps", 300_000], 0.6, math.inf),
    "taxi": ([*GYM, "--game", "gym/Taxi-v4", "--steps", 300_000], 6, math.inf),
    "pendulum": (["--gin", "configs/gym/pendulum.gin"], -200, math.inf),
    "recall-lstm": ([*RECALL, "--bind", "network.core='lstm'"], 0.95, math.inf),
    "recall-plain": (RECALL, 0.2, 0.45),  # chance is a third
    "best-card": (["--game", "best_card", "--steps", 20_000, "--seed", 1], 0.98, math.inf),
    "breakthrough": (["--gin", "breakthrough.gin"], 0.9, math.inf),  # 95 wins and 5 losses
    "clone": ([*CLONE, *SIMULATOR], 24, math.inf),
}
MAX_SECONDS = {"cartpole": 30}


def prepare(name: str, folder: Path) -> list[object]:
    """Write what a row needs, and give its --plugin arguments."""
    if name == "clone":
        gameagents(
            "eval", "scripted", "--game", "sc2/MoveToBeacon", *SIMULATOR, "--seed", 1, "--record", "demos"
        )
    if name == "breakthrough":
        runpy.run_path(str(TESTS / "manual.py"))["write_tutorial_files"](folder)
        return ["--plugin", "breakthrough.py"]
    if name == "best-card":
        return ["--plugin", TESTS / "card_games.py"]
    return ["--plugin", TESTS / "toy_games.py"] if name.startswith("recall") else []


def main() -> None:
    table = Table("Row", "Steps", "Seconds", "Mean return", "Target")
    for name in chosen(list(ROWS)):
        arguments, low, high = ROWS[name]
        with scratch_folder() as folder:
            plugins = prepare(name, folder)
            # A limit on time holds for a first run too, which has to compile.
            environment = {"NUMBA_CACHE_DIR": str(folder / "cache")} if name in MAX_SECONDS else {}
            run = gameagents("run", *arguments, *plugins, "--out", "run", environment=environment)
            result, steps = score("run", *plugins), json.loads(Path("run/run.json").read_text())["steps"]
        met = low <= result["mean_return"] <= high and run.seconds < MAX_SECONDS.get(name, math.inf)
        target = f"{low:,}" if high == math.inf else f"{low} to {high}"
        table.row(name, f"{steps:,}", f"{run.seconds:.0f}", with_interval(result), target, met=met)
    table.finish()


if __name__ == "__main__":
    main()
