"""Federated training on CartPole: the score against the bits sent.

python benchmarks/federated.py [ROW ...]
"""

from statistics import fmean

import gameagents
from measuring import Table, chosen, scratch_folder

TARGET_SCORE, MAX_SHARE = 475, 0.25
SEEDS = (0, 1, 2)
ROWS = {
    "quantised": {},
    "full": {"federated.levels": None},
    "quantised-all": {"federated.participation": 1},
    "plain": {"run.learner": "ppo"},
}


def main() -> None:
    table = Table(
        "Training", "Steps", "Scores of seeds 0, 1, 2", "Megabits up", "Down", "Share of full precision"
    )
    for name in chosen(list(ROWS)):
        with scratch_folder():
            gin = "configs/gym/federated.gin"
            runs = [
                gameagents.train(gin=gin, settings=ROWS[name], seed=seed, progress=False) for seed in SEEDS
            ]
        scores = [gameagents.evaluate(run.agent).mean_return for run in runs]
        up, down, full = (
            fmean(run.totals.get(f"bits_{count}", 0) for run in runs) / 1e6
            for count in ("up", "down", "at_full_precision")
        )
        traffic = (f"{up:.1f}", f"{down:.1f}", f"{(up + down) / full:.1%}") if full else ("-",) * 3
        met = name != "quantised" or (min(scores) >= TARGET_SCORE and up + down <= MAX_SHARE * full)
        steps = fmean(run.steps for run in runs)
        table.row(name, f"{steps:,.0f}", ", ".join(f"{score:.0f}" for score in scores), *traffic, met=met)
    table.finish()


if __name__ == "__main__":
    main()
