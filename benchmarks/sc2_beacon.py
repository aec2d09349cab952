"""The main job: python benchmarks/sc2_beacon.py [SEED ...]

The first run starts with an empty compilation cache. The others are timed beside the general config,
which trains as configs/sc2.gin did in the first release. The config was tuned on seeds 0 to 4.
"""

import sys

from gameagents.storage.run_folder import RunFolder
from measuring import Table, gameagents, score, scratch_folder, with_interval

CONFIG, GENERAL = "configs/sc2.gin", "configs/sc2/fully_conv.gin"
MAX_SECONDS, MAX_MEGABYTES, MIN_RETURN, MAX_SHARE, EPISODES = 180, 2000, 25.5, 1 / 3, 500


def main() -> None:
    table = Table(
        "Config", "Seed", "Seconds in all", "Of training", "Peak memory, MB", "Mean return (simulator)"
    )
    with scratch_folder() as folder:
        # With no game at SC2PATH, the default back end is the simulator on every machine.
        environment = {"NUMBA_CACHE_DIR": str(folder / "cache"), "SC2PATH": str(folder / "no-game")}

        def trained(config: str, seed: str) -> tuple:
            out = f"run-{len(list(folder.glob('run-*')))}"
            run = gameagents("run", "--gin", config, "--seed", seed, "--out", out, environment=environment)
            return run, RunFolder(out).read_metrics()[-1]["seconds"], score(out, "--episodes", EPISODES)

        first, *later = sys.argv[1:] or ["5", "6", "7", "8"]
        allowed = MAX_SECONDS
        for config, seed in [(CONFIG, first), (GENERAL, first), *((CONFIG, seed) for seed in later)]:
            run, seconds, result = trained(config, seed)
            met = run.seconds <= MAX_SECONDS and run.peak_megabytes < MAX_MEGABYTES
            met &= seconds <= allowed and result["mean_return"] >= MIN_RETURN
            if config == GENERAL:
                allowed, met = MAX_SHARE * seconds, True
            cells = (
                f"{run.seconds:.0f}",
                f"{seconds:.1f}",
                f"{run.peak_megabytes:,.0f}",
                with_interval(result),
            )
            table.row(config, seed, *cells, met=met)
    table.finish()


if __name__ == "__main__":
    main()
