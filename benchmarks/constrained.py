"""Cost limits beside plain PPO, on one thread: python benchmarks/constrained.py [GAME/METHOD ...]

The settings were tuned with seed 0. Only race/constrained has a target.
"""

import math

import gameagents
from gameagents_learners.plane import RISK, STEPS
from measuring import Table, chosen, scratch_folder

SEEDS, EPISODES, TOLERANCE, LEAST_SHARE = (1, 2, 3), {"race": 1000, "roaches": 300}, 1.1, 0.85
# The config, its settings, the signal and its limit.
GAMES = {
    "race": (["configs/plane.gin", "configs/learners/constrained.gin"], {"plane.task": "race"}, "cost", 5),
    "roaches": (["configs/sc2/constrained.gin"], {"sc2.backend": "sim"}, "army_lost", 10),
}
METHODS = {"ppo": {"run.learner": "ppo"}, "constrained": {}, "predictor": {"constrained.failure_weight": 0.1}}
ROWS = [*(f"race/{method}" for method in METHODS), "roaches/ppo", "roaches/constrained"]
# The return is the sum of the speeds, and the cost RISK times that of their squares, so a steady one is best.
BEST_RACE = math.sqrt(STEPS * GAMES["race"][3] / RISK)


def main() -> None:
    table = Table("Row", "Limit", "Mean cost, each seed", "Mean return, each seed")
    for name in chosen(ROWS):
        game, method = name.split("/")
        (gin, settings, signal, limit), results = GAMES[game], []
        for seed in SEEDS:
            with scratch_folder():
                own = settings | METHODS[method] | {"run.threads": 1}
                run = gameagents.train(gin=gin, settings=own, seed=seed, device="cpu", progress=False)
            results.append(gameagents.evaluate(run.agent, EPISODES[game]))
        costs, returns = [own.signals[signal] for own in results], [own.mean_return for own in results]
        met = max(costs) <= TOLERANCE * limit and min(returns) >= LEAST_SHARE * BEST_RACE
        cells = (
            ", ".join(f"{own:.{digits}f}" for own in values) for values, digits in [(costs, 2), (returns, 1)]
        )
        table.row(name, "" if method == "ppo" else limit, *cells, met=met or name != "race/constrained")
    table.finish()


if __name__ == "__main__":
    main()
