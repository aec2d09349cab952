"""Trains and scores teams, on SMAC and per unit: python benchmarks/teams.py [--seed N] [GAME ...]

Each agent is written to runs/zoo/GAME-SEED. To ship one, copy that folder into zoo/smac or zoo/per_unit.
"""

import argparse
from pathlib import Path
from typing import NamedTuple

from gameagents.storage.run_folder import RunFolder
from measuring import Table, gameagents, scratch_folder, with_interval
from zoo import EPISODES, pack, score_and_describe


class Target(NamedTuple):
    least: float  # a win rate on SMAC, and a mean return per unit
    minutes: float
    steps: int | None = None  # None leaves them to the config


TARGETS = {
    "smac/3m": Target(0.95, 1, 600_000),
    "smac/8m": Target(0.9, 5, 1_000_000),
    "smac/2s3z": Target(0.9, 5, 1_000_000),
    "smac/5m_vs_6m": Target(0.7, 20, 3_000_000),
    "smac/3s5z": Target(0.7, 20, 2_000_000),
    "smac/MMM2": Target(0, 40, 14_000_000),
    "smac/corridor": Target(0, 40, 13_000_000),
    "sc2/per_unit/CollectMineralShards": Target(170, 20),
    "sc2/per_unit/DefeatRoaches": Target(200, 20),
    "sc2/per_unit/DefeatZerglingsAndBanelings": Target(300, 20),
}


def summary(result: dict) -> str:
    if result["game"].startswith("smac/"):
        return f"Wins {result['win_rate']:.1%} of its battles on the simulator."
    return f"Scores {with_interval(result)} on the simulator, with one seat for each unit."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--seed", type=int, default=1, help="The configs were tuned with 0, and DefeatRoaches with 1."
    )
    parser.add_argument("games", nargs="*", metavar="GAME")
    arguments = parser.parse_args()
    if unknown := set(arguments.games) - set(TARGETS):
        parser.error(f"unknown: {', '.join(unknown)}. Choose from: {', '.join(TARGETS)}.")
    table = Table("Game", "Seed", "Steps", "Processor minutes", f"In {EPISODES} episodes", "Target")
    for game in arguments.games or TARGETS:
        target, folder = TARGETS[game], Path(f"runs/zoo/{game}-{arguments.seed}").resolve()
        is_smac = game.startswith("smac/")
        config = "configs/smac.gin" if is_smac else f"configs/{game}.gin"
        settings = {"run.game": game, "run.steps": target.steps} if is_smac else {}
        settings["smac.backend" if is_smac else "per_unit.backend"] = "sim"
        flags = [f"--bind={name}={value!r}" for name, value in settings.items()]
        flags += ["--device=cpu", f"--seed={arguments.seed}", "--out=run"]
        with scratch_folder():
            # The configs use one thread, so this is the time that one free core needs.
            minutes = gameagents("run", "--gin", config, *flags).processor_seconds / 60
            run = RunFolder("run")
            steps = run.read_record()["steps"]
            record = {"config": config, "settings": settings, "seed": arguments.seed, "steps": steps}
            pack(run, folder)
            result = score_and_describe(run, folder, summary, record | {"minutes": round(minutes, 1)})
        met = result["win_rate" if is_smac else "mean_return"] >= target.least and minutes <= target.minutes
        cells = f"{steps:,}", f"{minutes:.1f}", summary(result), f"{target.least} in {target.minutes}"
        table.row(game, arguments.seed, *cells, met=met)
    table.finish()


if __name__ == "__main__":
    main()
