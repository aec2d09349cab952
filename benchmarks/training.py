"""PPO beside Stable-Baselines3, and times to a score: python benchmarks/training.py [speed|race|sc2]

Needs the `peers` extra. Times leave out start-up, on both sides. A score is the mean return of the last
100 training episodes.
"""

import math
from dataclasses import dataclass, replace
from statistics import median

import gameagents
import sb3_peer
from gameagents.training import Linear
from measuring import Table, chosen, scratch_folder

SEEDS = (0, 1, 2)
TURNS = 5
CARTPOLE = "gym/CartPole-v1"


@dataclass(frozen=True)
class Settings:
    """What both libraries can be given. The learning rate falls linearly to 0 over `steps`."""

    envs: int
    rollout_steps: int
    minibatches: int
    epochs: int
    learning_rate: float
    steps: int
    discount: float = 0.99
    gae_lambda: float = 0.95
    entropy_weight: float = 0.0
    clip_decays: bool = False
    hidden: tuple[int, ...] = (64, 64)
    activation: str = "tanh"
    shared_critic: bool = False
    """Stable-Baselines3's MLP policy always has a separate one."""


# From the ppo.yml of Stable-Baselines3's zoo.
CARTPOLE_ZOO = Settings(8, 32, 1, 20, 0.001, 100_000, 0.98, 0.8, clip_decays=True)
CARTPOLE_WIDE = Settings(64, 16, 1, 4, 0.005, 250_000, 0.98, 0.8)
QUICK_CARTPOLE = replace(CARTPOLE_WIDE, epochs=10, shared_critic=True)
MASKED_2048 = Settings(256, 32, 8, 2, 0.001, 3_000_000, hidden=(256, 256), activation="relu")
QUICK_2048 = Settings(256, 8, 2, 1, 0.01, 1_500_000, 0.99, 0.6, 0.005, False, (64,), "relu", True)


def ours(game, settings, seed, threads, target=None):
    """As `sb3_peer.train`."""
    names = ("rollout_steps", "minibatches", "epochs", "discount", "gae_lambda", "entropy_weight")
    bindings = {
        "ppo": {name: getattr(settings, name) for name in names}
        | {
            "learning_rate": Linear(settings.learning_rate),
            "compiled": True,
            "reward_clip": None,
            "clip": Linear(0.2) if settings.clip_decays else 0.2,
        },
        "mlp": {"hidden": settings.hidden, "activation": settings.activation},
        "network.critic": "shared" if settings.shared_critic else "separate",
        "preprocess.vectors": [],
        "run": {"threads": threads, "target_return": target},
    }
    run = gameagents.train(
        game,
        model="mlp",
        num_envs=settings.envs,
        steps=settings.steps,
        seed=seed,
        settings=bindings,
        device="cpu",
        progress=False,
    )
    return run.steps, run.seconds if target is None or run.stop_reason == "target_return" else None


def speed(table):
    rows = {
        "CartPole, the zoo's settings": (CARTPOLE, replace(CARTPOLE_ZOO, steps=6000), 2),
        "CartPole, 64 environments": (CARTPOLE, replace(CARTPOLE_WIDE, steps=40_000), 2),
        "Masked 2048": ("2048", replace(MASKED_2048, steps=40_000), 3),
    }
    for name, (game, settings, least) in rows.items():
        rates = {sb3_peer.train: 0.0, ours: 0.0}
        for threads in (1, 2) * TURNS:
            for side in rates:
                steps, seconds = side(game, settings, 0, threads)
                rates[side] = max(rates[side], steps / seconds)
        theirs, own = rates.values()
        table.row(
            f"Steps/s: {name}",
            f"{theirs:,.0f}",
            f"{own:,.0f}",
            f"{own / theirs:.1f} times",
            f"{least} times",
            met=own >= least * theirs,
        )


def race(table):
    """Each side gets its median over the seeds with the best of its settings. Ours are among the peer's."""
    rows = [
        (CARTPOLE, 475, 1, (CARTPOLE_ZOO, CARTPOLE_WIDE, QUICK_CARTPOLE)),
        ("2048", 4000, 1, (MASKED_2048, QUICK_2048)),
    ]
    for game, target, threads, choices in rows:
        theirs, own = (
            min(
                median(side(game, settings, seed, threads, target)[1] or math.inf for seed in SEEDS)
                for settings in options
            )
            for side, options in ((sb3_peer.train, choices), (ours, choices[-1:]))
        )
        cells = f"{theirs:.1f}", f"{own:.1f}", f"{theirs / own:.1f} times", "4 times"
        table.row(f"Seconds to {target:,} on {game}", *cells, met=theirs >= 4 * own)


def sc2(table):
    for config, target, limit in [
        ("configs/sc2/units.gin", 25, 45),
        ("configs/sc2/units-shards.gin", 104, 120),
    ]:
        settings = {"run.target_return": target, "sc2.backend": "sim"}
        runs = [
            gameagents.train(gin=config, seed=seed, settings=settings, device="cpu", progress=False)
            for seed in SEEDS
        ]
        times = [run.seconds if run.stop_reason == "target_return" else math.inf for run in runs]
        cells = "", ", ".join(f"{seconds:.1f}" for seconds in times), "", f"{limit} s"
        table.row(
            f"Seconds to {target} on {runs[0].game} (simulator), each seed", *cells, met=max(times) <= limit
        )


def main():
    parts = {part.__name__: part for part in (speed, race, sc2)}
    table = Table("Work", "Stable-Baselines3", "Ours", "Ratio", "Target")
    with scratch_folder():
        for name in chosen(list(parts)):
            parts[name](table)
    table.finish()


if __name__ == "__main__":
    main()
