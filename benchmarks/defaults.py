"""What `gameagents run --game ID` learns with no other setting: python benchmarks/defaults.py [ROW ...]

It needs `pip install '.[peers]'`. Set SEEDS=1 to try fewer seeds. The defaults were tuned on 0 and 10 to 15.
"""

import os

from measuring import Table, chosen, gameagents, score, scratch_folder

SEEDS, MAX_MINUTES = os.environ.get("SEEDS", "1,2,3").split(","), 5
# The game, the least mean return, and any further arguments of `run`.
ROWS = {
    "acrobot": ("gym/Acrobot-v1", -100),
    "lunarlander": ("gym/LunarLander-v3", 200),
    "breakout": ("gym/MinAtar/Breakout-v1", 10),
    "doorkey": ("gym/minigrid:MiniGrid-DoorKey-5x5-v0", 0.9),
    "acrobot-a2c": ("gym/Acrobot-v1", -120, "--gin", "configs/learners/a2c.gin"),
}


def main() -> None:
    table = Table("Row", "Game", "Minutes", "Mean return, each seed", "Target")
    for name in chosen(list(ROWS)):
        game, least, *arguments = ROWS[name]
        scores, minutes = [], 0.0
        for seed in SEEDS:
            with scratch_folder():
                run = gameagents("run", "--game", game, *arguments, "--seed", seed, "--out", "run")
                scores.append(score("run", "--game", game)["mean_return"])
            minutes = max(minutes, run.seconds / 60)
        each = ", ".join(f"{own:.3g}" for own in scores)
        table.row(
            name, game, f"{minutes:.1f}", each, least, met=min(scores) >= least and minutes <= MAX_MINUTES
        )
    table.finish()


if __name__ == "__main__":
    main()
