"""Trains the zoo's agents from their configs, and scores them: python benchmarks/zoo.py [NAME ...]

Each agent is written to runs/zoo/NAME. To ship one, copy that folder into zoo/.
"""

import json
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gameagents.storage.checkpoints import read_checkpoint, write_checkpoint
from gameagents.storage.run_folder import RunFolder
from measuring import Table, chosen, gameagents, score, scratch_folder, with_interval


class Target(NamedTuple):
    config: str
    score: float
    minutes: float


EPISODES = 200
_RECORDED = ("backend", "episodes", "mean_return", "ci95", "weights_sha256")
SAMPLE_EPISODES = 4  # by which the tests tell quickly that an agent still plays the same
_MAPS = {
    "MoveToBeacon": 25.5,
    "CollectMineralShards": 140,
    "FindAndDefeatZerglings": 49,
    "DefeatRoaches": 101,
    "DefeatZerglingsAndBanelings": 96,
    "CollectMineralsAndGas": 3978,
    "BuildMarines": 60,
}
TARGETS = {name: Target(f"configs/sc2/{name}.gin", least, 20) for name, least in _MAPS.items()} | {
    "marauders": Target("configs/marauders.gin", 250, 5),
    "2048": Target("configs/2048.gin", 15_000, 5),
}


def pack(run: RunFolder, folder: Path, precision: type = np.float16) -> None:
    """The last checkpoint's weights. Matrices in half precision keep the package small."""
    checkpoint = read_checkpoint(run.checkpoints()[-1])
    weights = {name: w.astype(precision) if w.ndim > 1 else w for name, w in checkpoint.weights.items()}
    folder.mkdir(parents=True, exist_ok=True)
    write_checkpoint(folder / "agent.safetensors", replace(checkpoint, weights=weights, state=None))


def score_and_describe(run: RunFolder, folder: Path, summary: Callable[[dict], str], record: dict) -> dict:
    """The score is that of the packed file, and not of the run."""
    result = score(folder / "agent.safetensors", "--episodes", EPISODES)
    scores = {key: result[key] for key in (*_RECORDED, "win_rate") if key in _RECORDED or result.get(key)}
    describe(run, folder, summary(result), record | scores)
    return result


def describe(run: RunFolder, folder: Path, summary: str, record: dict) -> None:
    (folder / "config.gin").write_text(f"# {summary}\n{run.config_file.read_text()}")
    sample = score(folder, "--episodes", SAMPLE_EPISODES)
    record = record | {"sample": {key: sample[key] for key in ("returns", "lengths")}}
    (folder / "score.json").write_text(json.dumps(record, indent=2) + "\n")


def main() -> None:
    table, out = Table("Agent", "Steps", "Minutes", "Mean return", "Target"), Path("runs/zoo").resolve()
    for name in chosen(list(TARGETS)):
        target = TARGETS[name]
        simulator = ["--bind", "sc2.backend='sim'"] if name in _MAPS else []
        with scratch_folder():
            finished = gameagents(
                "run", "--gin", target.config, *simulator, "--device", "cpu", "--out", "run"
            )
            run, result = RunFolder("run"), score("run")
            # The configs use one thread, so this is the time that a free core needs.
            steps, minutes = run.read_record()["steps"], finished.processor_seconds / 60
            record = {"config": target.config, "steps": steps, "minutes": round(minutes, 1)}
            record |= {key: result[key] for key in _RECORDED}
            summary = f"Scores {with_interval(result)}{' on the simulator' if simulator else ''}."
            pack(run, out / name, np.float32)
            describe(run, out / name, summary, record)
        met = result["mean_return"] >= target.score and minutes <= target.minutes
        cells = f"{steps:,}", f"{minutes:.1f}", with_interval(result), f"{target.score:,} in {target.minutes}"
        table.row(name, *cells, met=met)
    table.finish()


if __name__ == "__main__":
    main()
