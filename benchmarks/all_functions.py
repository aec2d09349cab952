"""Trains and scores configs/sc2/full/<Map>.gin: python benchmarks/all_functions.py [--seed N] [MAP ...]

Runs are kept in runs/full. Each agent is also written to runs/zoo/full/MAP, to be copied into zoo/.
"""

import argparse
from pathlib import Path

from gameagents.storage.run_folder import RunFolder
from measuring import Table, gameagents, with_interval
from zoo import pack, score_and_describe

TARGETS = {
    "MoveToBeacon": 25.8,
    "CollectMineralShards": 110,
    "FindAndDefeatZerglings": 49,
    "DefeatRoaches": 120,
    "DefeatZerglingsAndBanelings": 96,
    "CollectMineralsAndGas": 3978,
    "BuildMarines": 20,
}
MAX_PROCESSOR_MINUTES = 40  # 20 on two cores


def summary(result: dict) -> str:
    return f"Scores {with_interval(result)} on the simulator, with all functions."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=13, help="No config was tuned with 13 or above.")
    parser.add_argument("maps", nargs="*", metavar="MAP")
    arguments = parser.parse_args()
    if unknown := set(arguments.maps) - set(TARGETS):
        parser.error(f"unknown: {', '.join(unknown)}. Choose from: {', '.join(TARGETS)}.")
    table = Table("Map", "Steps", "Processor minutes", "Mean return (simulator)", "Target")
    for name in arguments.maps or TARGETS:
        config, out = f"configs/sc2/full/{name}.gin", Path(f"runs/full/{name}-{arguments.seed}")
        flags = ["--bind", "sc2.backend='sim'", "--device", "cpu", "--seed", arguments.seed]
        minutes = gameagents("run", "--gin", config, *flags, "--out", out).processor_seconds / 60
        steps, target = RunFolder(out).read_record()["steps"], TARGETS[name]
        record = {"config": config, "seed": arguments.seed, "steps": steps, "minutes": round(minutes, 1)}
        pack(RunFolder(out), folder := Path("runs/zoo/full", name))
        result = score_and_describe(RunFolder(out), folder, summary, record)
        met = result["mean_return"] >= target and minutes <= MAX_PROCESSOR_MINUTES
        table.row(name, f"{steps:,}", f"{minutes:.1f}", with_interval(result), f"{target:,}", met=met)
    table.finish()


if __name__ == "__main__":
    main()
