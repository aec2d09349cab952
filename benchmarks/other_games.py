"""Tries every game of PettingZoo's classic family, of MPE and of OpenSpiel: python benchmarks/other_games.py

Each must train, record an episode that plays again, or be refused with a reason. Names choose some of them.
"""

import logging
import sys
import tempfile
from collections import Counter
from pathlib import Path

import mpe2  # noqa: F401 - which registers its games
import pettingzoo
import pyspiel

import gameagents
from gameagents.registry import Registry
from gameagents.replays import Replay, find_replays
from gameagents.replays.replaying import verify

SMALL = {"run.num_envs": 2, "learner.rollout_steps": 16, "learner.epochs": 1, "env.max_episode_steps": 40}
SMALL |= {"auto.hidden": (16,), "run.threads": 1, "preprocess.calibrate": False}


def games():
    names = (key.replace("/", ".").replace("-v", "_v") for key in pettingzoo.aec_registry)
    yield from (f"pettingzoo/{name}" for name in names if name.startswith(("classic", "mpe")))
    yield from (f"openspiel/{name}" for name in pyspiel.registered_names())


def attempt(game, folder):
    try:
        run = gameagents.train(game, steps=64, settings=SMALL, out=folder / "run", progress=False)
    except gameagents.InputError as error:
        return "refused", str(error).splitlines()[0]
    gameagents.evaluate(run.agent, 2, record=folder / "replays")
    differences = [verify(Replay(path), Registry(), game) for path in find_replays([folder / "replays"])]
    return ("failed", next(filter(None, differences))) if any(differences) else ("trained", "")


def main():
    logging.disable(logging.WARNING)
    counts = Counter()
    for game in sys.argv[1:] or games():
        with tempfile.TemporaryDirectory() as folder:
            try:
                outcome, detail = attempt(game, Path(folder))
            except (gameagents.RunError, gameagents.InputError) as error:
                outcome, detail = "failed", str(error).splitlines()[-1]
        counts[game.partition("/")[0], outcome] += 1
        print(f"{outcome:8} {game} {detail}", flush=True)
    print(*(f"{family}: {count} {outcome}" for (family, outcome), count in sorted(counts.items())), sep="\n")
    return any(outcome == "failed" for _, outcome in counts)


if __name__ == "__main__":
    sys.exit(main())
