"""The n-tuple learner's speed and scores: python benchmarks/ntuple.py [speed] [minute] [full]"""

import json
from pathlib import Path

from measuring import Table, chosen, gameagents, score, scratch_folder, with_interval

# Threads, minutes, and the least moves a second and mean return.
ROWS = {"speed": (1, 1, 1_400_000, 0), "minute": (2, 1, 0, 50_000), "full": (2, 20, 0, 130_000)}
EPISODES = 1000


def main() -> None:
    table = Table("Row", "Threads", "Minutes", "Moves a second", "Mean return", "Target")
    for name in chosen(list(ROWS)):
        threads, minutes, least_speed, least_return = ROWS[name]
        with scratch_folder():
            budget = ["--minutes", minutes, "--bind", f"run.threads={threads}"]
            gameagents("run", "--gin", "configs/2048/ntuple.gin", *budget, "--out", "run")
            record, result = (
                json.loads(Path("run/run.json").read_text()),
                score("run", "--episodes", EPISODES),
            )
        speed = record["steps"] / record["seconds"]
        target = f"{least_speed:,} moves a second" if least_speed else f"{least_return:,}"
        met = speed >= least_speed and result["mean_return"] >= least_return
        table.row(name, threads, minutes, f"{speed:,.0f}", with_interval(result), target, met=met)
    table.finish()


if __name__ == "__main__":
    main()
