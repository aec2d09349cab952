"""Populations of four beside one policy, at equal steps: python benchmarks/population.py [GAME/METHOD ...]

Nothing was tuned for this comparison, which has no target.
"""

from statistics import fmean

import gameagents
from measuring import Table, chosen, scratch_folder

SEEDS, MEMBERS = (1, 2, 3), 4
GAMES = {
    "CartPole": ("configs/gym/quick.gin", 100_000),
    "MountainCar": ("configs/gym/mountain-car-ppo.gin", 200_000),
}
METHODS = {"independent": {}, "stein": {"population.update": "stein"}, "single": {"run.learner": "ppo"}}


def main() -> None:
    table = Table("Row", "Steps", "The run's agent, each seed", "Mean of the members, each seed")
    for name in chosen([f"{game}/{method}" for game in GAMES for method in METHODS]):
        game, method = name.split("/")
        (config, steps), best, means = GAMES[game], [], []
        # Each update of the single policy has as many samples as those of all the members together.
        settings = METHODS[method] | {
            "run.threads": 1,
            "run.num_envs": 64 // (1 if method == "single" else MEMBERS),
        }
        for seed in SEEDS:
            with scratch_folder():
                gin = [config, "configs/learners/population.gin"]
                agent = gameagents.train(
                    gin=gin, settings=settings, steps=steps, seed=seed, progress=False
                ).agent
            scores = {
                own: gameagents.evaluate(own, 30).mean_return for own in getattr(agent, "members", [agent])
            }
            best.append(scores[agent.acting])
            means.append(fmean(scores.values()))
        table.row(
            name, f"{steps:,}", *(", ".join(f"{own:.0f}" for own in each) for each in (best, means)), met=True
        )
    table.finish()


if __name__ == "__main__":
    main()
