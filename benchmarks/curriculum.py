"""The BuildMarines curricula against flat training, at equal steps, on the simulator.

python benchmarks/curriculum.py [ROW ...]
"""

from statistics import fmean

import gameagents
from gameagents.storage.run_folder import RunFolder
from measuring import Table, chosen, scratch_folder

STEPS, EPISODES = 600_000, 32
SEEDS = (1, 2, 3)  # the configs were tuned on seed 0
ROWS = {
    "flat": "configs/sc2/BuildMarines.gin",
    "shared": "configs/sc2/curriculum/BuildMarines.gin",
    "separate": "configs/sc2/curriculum/BuildMarines-separate.gin",
}


def listed(agents: list[gameagents.Agent]) -> str:
    scores = [gameagents.evaluate(agent, EPISODES).mean_return for agent in agents]
    return f"{fmean(scores):.1f} ({', '.join(f'{score:.0f}' for score in scores)})"


def main() -> None:
    table = Table("Training", "Config", "Marines: mean (each seed)", "After the three lessons alone")
    for name in chosen(list(ROWS)):
        with scratch_folder():
            options = {
                "gin": ROWS[name],
                "settings": {"sc2.backend": "sim"},
                "steps": STEPS,
                "progress": False,
            }
            runs = [gameagents.train(seed=seed, **options) for seed in SEEDS]
            early = [RunFolder(run.path).stage_checkpoint(3) for run in runs]
            lessons = listed(list(map(gameagents.load, early))) if name == "shared" else "-"
        table.row(name, f"`{ROWS[name]}`", listed([run.agent for run in runs]), lessons, met=True)


if __name__ == "__main__":
    main()
