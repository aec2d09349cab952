"""Training speed of the sparse FullyConv: python benchmarks/fully_conv.py [--peer PROGRAM.py] [ROW ...]

All rows play the simulator with all functions. The sides of a row take turns, and each gets its best turn.
The first update is left out. One thread is timed in processor seconds, but `cores` needs an idle machine.

A peer is any program that takes a map and a number of processor seconds, trains on one thread, and prints
"STEPS_PER_SECOND" and the figure. Without one, the rows that compare with it are left out.
"""

import argparse
import multiprocessing
import re
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import gameagents
from gameagents.config.job import configure
from gameagents.registry import Registry
from measuring import Table, scratch_folder

SECONDS, TURNS = 4, 2
COMMON = {"sc2.backend": "sim", "sc2.functions": "all", "run.threads": 1, "run.device": "cpu"}
PAPER = "configs/sc2/paper.gin"
COARSE = {"sc2.screen": 32}


def speed(gin, settings=None, game=None, clock=time.process_time, seconds=SECONDS):
    marks = []

    def is_time_up(status):
        marks.append((status.steps, clock()))
        return marks[-1][1] - marks[0][1] > seconds

    settings = COMMON | {"checkpoint.every_seconds": None} | (settings or {})
    with scratch_folder():
        gameagents.train(game, gin=gin, settings=settings, callbacks=[is_time_up], progress=False)
    (first_steps, start), (steps, end) = marks[0], marks[-1]
    return (steps - first_steps) / (end - start)


def ours(name, settings=None, **options):
    return speed(f"configs/sc2/full/{name}.gin", settings, **options)


def peer_speed(program, name):
    command = [sys.executable, program, name, str(SECONDS)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        for line in process.stdout:
            if found := re.match(r"STEPS_PER_SECOND (\S+)", line):
                process.terminate()
                return float(found[1])
    sys.exit(f"{program} printed no STEPS_PER_SECOND")


def two_runs():
    # Long enough for the runs to overlap, though they start a moment apart.
    one = partial(ours, clock=time.perf_counter, seconds=3 * SECONDS)
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        return sum(pool.map(one, ["DefeatRoaches"] * 2))


def rows(peer):
    """By name: the work, our side, and each other side with the least ratio."""
    roaches, peers = "sc2/DefeatRoaches", [] if peer is None else [peer]
    strided = partial(speed, "configs/sc2/fully_conv/DefeatRoaches.gin")
    paper = partial(speed, PAPER, {"a2c.rollout_steps": 2}, roaches)
    game = configure(Registry(), PAPER).values["sc2"]
    layers = {f"sc2.{key}": game[key] for key in ("screen", "minimap", "screen_layers", "minimap_layers")}
    whole_minimap = {"sparse_fully_conv.grid": 8, "sparse_fully_conv.blocks": 2}
    beside_roaches = [("`fully_conv`", strided, 6)]
    beside_roaches += [("Peer", partial(peer_speed, p, "DefeatRoaches"), 1) for p in peers]
    return {
        "roaches": ("DefeatRoaches, 32 x 32", partial(ours, "DefeatRoaches", COARSE), beside_roaches),
        "paper": (
            "DefeatRoaches, 64 x 64, the paper's 20 layers",
            partial(ours, "DefeatRoaches", layers | whole_minimap),
            [("`fully_conv_paper`", paper, 30)],
        ),
        "marines": (
            "BuildMarines, 32 x 32",
            partial(ours, "BuildMarines"),
            [("Peer", partial(peer_speed, p, "BuildMarines"), 2) for p in peers],
        ),
        "cores": (
            "DefeatRoaches, two learners on two cores",
            partial(ours, "DefeatRoaches", {"run.learners": 2}, clock=time.perf_counter, seconds=3 * SECONDS),
            [("Two runs of one thread", two_runs, 0.85)],
        ),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--peer", type=lambda path: Path(path).resolve())
    parser.add_argument("names", nargs="*", metavar="ROW", help=", ".join(rows(None)))
    arguments = parser.parse_args()
    known = rows(arguments.peer)
    if unknown := set(arguments.names) - set(known):
        parser.error(f"unknown: {', '.join(unknown)}")
    table = Table("Work", "Beside", "Its steps/s", "`sparse_fully_conv`", "Ratio", "Target")
    for work, own_side, others in (known[name] for name in arguments.names or known):
        sides = [own_side, *(side for _, side, _ in others)]
        turns = [[side() for side in sides] for _ in range(TURNS if others else 0)]
        best = [max(speeds) for speeds in zip(*turns, strict=True)]
        for (name, _, target), theirs in zip(others, best[1:], strict=True):
            ratio = best[0] / theirs
            table.row(
                work, name, f"{theirs:,.0f}", f"{best[0]:,.0f}", f"{ratio:.2f}", target, met=ratio >= target
            )
    table.finish()


if __name__ == "__main__":
    main()
