"""Plays networks that were trained on the real game: python benchmarks/smac_fidelity.py CHECKOUT [METHOD ...]

CHECKOUT is a copy of starry-sky6688/MARL-Algorithms e9e32e1. Only its weights are read.
"""

import sys
from pathlib import Path
from statistics import fmean

import numpy as np
import torch
from torch.nn import functional

from gameagents_sc2.smac.settings import make_vector_env
from measuring import Table

# The real game's win rates: means of eight runs, from that repository's results.
REAL = {
    "3m": {"coma": 0.77, "qmix": 0.97, "vdn": 0.98, "qtran_base": 0.98, "qtran_alt": 0.85},
    "8m": {"coma": 0.93, "qmix": 0.95, "vdn": 0.97, "qtran_base": 0.92, "qtran_alt": 0.82},
    "2s3z": {"coma": 0.18, "qmix": 0.94, "vdn": 0.91, "qtran_base": 0.87, "qtran_alt": 0.59},
    "2s_vs_1sc": {"coma": 0.86, "qmix": 0.95, "vdn": 0.97, "qtran_base": 1.0, "qtran_alt": 0.93},
    "3s_vs_5z": {"qmix": 0.96, "vdn": 0.97, "qtran_base": 0.54, "qtran_alt": 0.39},
    "5m_vs_6m": {"qmix": 0.36},
}
EPISODES, TOLERANCE = 256, 0.15
_GRU_WEIGHTS = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")


@torch.no_grad()
def win_rate(map_name, path, enemy_damage=1.0):
    """The networks are a dense layer, a GRU and action values, over the observation, last action and seat."""
    weights = torch.load(path, weights_only=True, map_location="cpu")
    env = make_vector_env(map_name, num_envs=EPISODES, backend="sim")
    kinds = env.games.world["rules"]["kinds"]
    kinds["damage"] *= np.where(kinds["passive"], 1, enemy_damage)
    env.reset(seed=0)
    seats, choices = len(env.seats), int(env.seats.action_space.n)
    games, wins = np.arange(EPISODES), 0
    memory, last = torch.zeros(EPISODES, seats, 64), torch.zeros(EPISODES, seats, choices)
    while len(games):
        seen = {key: torch.from_numpy(array) for key, array in env.observe(games)["seats"].items()}
        inputs = torch.cat([seen["observation"], last, functional.one_hot(seen["seat"], seats)], 2)
        hidden = functional.linear(inputs.flatten(0, 1), weights["fc1.weight"], weights["fc1.bias"]).relu()
        gru = (weights[f"rnn.{name}"] for name in _GRU_WEIGHTS)
        memory = torch.gru_cell(hidden, memory.flatten(0, 1), *gru).view_as(memory)
        values = functional.linear(memory, weights["fc2.weight"], weights["fc2.bias"])
        actions = values.masked_fill(seen["action_mask"] == 0, -np.inf).argmax(2)
        _, terminated, truncated = env.step_games(games, actions.numpy())
        wins += int(env.step_info(games)["win"].sum())
        playing = ~(terminated | truncated)
        games, memory, last = games[playing], memory[playing], functional.one_hot(actions[playing], choices)
    return wins / EPISODES


def main():
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    table = Table("Map", "Each network: real game / simulator", "Real game", "Simulator")
    for name, real in REAL.items():
        files = {
            method: path
            for method in real
            for path in Path(sys.argv[1], "model", method, name).glob("rnn*params.pkl")
            if method in (sys.argv[2:] or real)
        }
        ours = {method: win_rate(name, path) for method, path in files.items()}
        if ours:
            each = ", ".join(f"{method} {real[method]:.2f} / {rate:.2f}" for method, rate in ours.items())
            means = fmean(real[method] for method in ours), fmean(ours.values())
            # One network, of one run, says too little to set a target by.
            table.row(
                name,
                each,
                *(f"{mean:.2f}" for mean in means),
                met=abs(means[0] - means[1]) <= TOLERANCE or len(ours) < 2,
            )
        # Shows whether a small error in the enemies' strength could explain a large gap.
        for method in [method for method, rate in ours.items() if rate < real[method] - 0.3]:
            rate = win_rate(name, files[method], enemy_damage=0.5)
            table.row(name, f"{method} against enemies of half the damage", "", f"{rate:.2f}", met=True)
    table.finish()


if __name__ == "__main__":
    main()
