"""The main job, from an empty compilation cache: python benchmarks/sc2_beacon.py [SEED ...]"""

import sys
from pathlib import Path

from measuring import Table, gameagents, score, scratch_folder, with_interval

MAX_SECONDS, MAX_MEGABYTES, MIN_RETURN = 180, 2000, 25


def main() -> None:
    table = Table("Seed", "Seconds", "Peak memory, MB", "Mean return (simulator)")
    for seed in sys.argv[1:] or ["0", "1", "2"]:
        with scratch_folder() as folder:
            # With no game at SC2PATH, the default back end is the simulator on every machine.
            environment = {"NUMBA_CACHE_DIR": str(folder / "cache"), "SC2PATH": str(folder / "no-game")}
            flags = ["--seed", seed] if seed != "0" else []
            run = gameagents("run", "--gin", "configs/sc2.gin", *flags, environment=environment)
            result = score(*Path("runs").iterdir())
        met = (
            run.seconds <= MAX_SECONDS
            and run.peak_megabytes < MAX_MEGABYTES
            and result["mean_return"] >= MIN_RETURN
        )
        table.row(seed, f"{run.seconds:.0f}", f"{run.peak_megabytes:,.0f}", with_interval(result), met=met)
    table.finish()


if __name__ == "__main__":
    main()
