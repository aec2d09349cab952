"""Compares the simulator with the real game's published figures: python benchmarks/sc2_fidelity.py

It rewrites the tables in docs/benchmarks.md, and fails if a figure is outside its range.
"""

import re
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

import gameagents
from gameagents.evaluation.statistics import mean_interval
from gameagents_sc2 import MINI_GAMES
from gameagents_sc2.compat import actions as pysc2_actions
from gameagents_sc2.envs import make_vector_env
from gameagents_sc2.server import pysc2_launcher
from gameagents_sc2.units import SCV
from sc2_play import random_actions

# isort: split
from absl import flags
from pysc2.agents import scripted_agent
from pysc2.env import sc2_env

PAGE = Path(__file__).parents[1] / "docs" / "benchmarks.md"

# The real game's figure, the range that ours must lie in, and the episodes to play.
RANDOM = {
    "MoveToBeacon": ("1", 0.4, 1.6, 1000),
    "CollectMineralShards": ("17", 14, 20, 1000),
    "FindAndDefeatZerglings": ("4", 2, 7, 1000),
    "DefeatRoaches": ("1", -2, 5, 2000),
    "DefeatZerglingsAndBanelings": ("23", 16, 30, 2000),
    "CollectMineralsAndGas": ("12", 0, 100, 200),
    "BuildMarines": ("<1", 0, 2, 400),
}
PYSC2_SCRIPTS = {
    "MoveToBeacon": ("24", 23, 27, 50),
    "CollectMineralShards": ("94", 85, 108, 20),
    "DefeatRoaches": ("108", 75, 140, 100),
}
ALL_FUNCTIONS = {"functions": "all", "screen": 64, "minimap": 64}
ROACH_LOOPS = ("635", 0.75 * 635, 1.25 * 635)
INCOME = ("640 to 730", 0.9 * 640, 1.1 * 730)


def simulator(name, games, **settings):
    return make_vector_env(name, num_envs=games, backend="sim", **settings)


def random_play(name, episodes, hidden=(), **settings):
    """Give each episode's score and loops. A random policy looks at no layer, so few are drawn."""
    env = simulator(
        name, episodes, screen_layers=["creep"], minimap_layers=["creep"], max_units=1, **settings
    )
    generator = np.random.default_rng(0)
    env.reset(seed=0)
    scores, playing = np.zeros(episodes), np.arange(episodes)
    while len(playing):
        masks = env.observe(playing)["action_mask"]
        masks[:, list(hidden)] = 0
        actions = random_actions(env, masks, generator)
        rewards, terminated, truncated = env.step_games(playing, actions)
        scores[playing] += rewards
        playing = playing[~(terminated | truncated)]
    return scores, env.get_state()["status.loop"]


def random_play_with_smart(episodes):
    """BuildMarines, if its workers had Smart and walked on it, though they have no Move button."""
    usual = MINI_GAMES["BuildMarines"]
    variant = replace(usual, abilities={**usual.abilities, SCV: (*usual.abilities[SCV], "smart", "move")})
    hidden = [pysc2_actions.FUNCTIONS[name].id for name in ("Move_screen", "Move_minimap")]
    return random_play(variant, episodes, hidden, **ALL_FUNCTIONS)[0]


def pysc2_script(name, episodes):
    """pysc2's own agent and environment, with its launcher's resolutions, through our server."""
    interface = sc2_env.parse_agent_interface_format(feature_screen=84, feature_minimap=64)
    players, agent, scores = [sc2_env.Agent(sc2_env.Race.terran)], getattr(scripted_agent, name)(), []
    with sc2_env.SC2Env(
        map_name=name, players=players, agent_interface_format=interface, random_seed=0
    ) as env:
        for _ in range(episodes):
            (timestep,) = env.reset()
            while not timestep.last():
                (timestep,) = env.step([agent.step(timestep)])
            scores.append(timestep.observation.score_cumulative.score)
    return scores


def income(games=20):
    """BuildMarines starts with twelve workers on eight fields. They have 1,344 loops to spread out."""
    env = simulator("BuildMarines", games, functions=["no_op"], step_loops=1344)
    env.reset(seed=0)
    minerals = [env.step({"function": np.zeros(games, int)})[0]["player"][:, 1] for _ in range(2)]
    return minerals[1] - minerals[0]


def measurements():
    for name, (*expected, episodes) in RANDOM.items():
        scores, loops = random_play(name, episodes, **ALL_FUNCTIONS)
        yield f"Random play, {name}", scores, *expected
        if name == "DefeatRoaches":
            yield "Loops in a random DefeatRoaches episode", loops, *ROACH_LOOPS
    yield "The same, if workers walked on Smart", random_play_with_smart(200), "<1", 0, 1
    for name, (*expected, episodes) in PYSC2_SCRIPTS.items():
        yield f"pysc2's script, {name}", pysc2_script(name, episodes), *expected
    yield "Minerals from 12 workers on 8 fields in 1,344 loops", income(), *INCOME


def estimate(values):
    low, high = mean_interval(values)
    return f"{np.mean(values):,.1f} ± {(high - low) / 2:,.1f}"


def baseline_rows():
    yield "| Map | `random`, 200 episodes | `scripted`, 20 episodes |\n|---|--:|--:|"
    for name in MINI_GAMES:
        agent = gameagents.load("scripted", game=f"sc2/{name}", settings={"sc2.backend": "sim"})
        by_chance, by_script = random_play(name, 200)[0], gameagents.evaluate(agent, 20).returns
        yield f"| {name} | {estimate(by_chance)} | {estimate(by_script)} |"


def write_table(name, rows):
    table = "\n".join(rows)
    print(table, end="\n\n", flush=True)
    marked = rf"(<!-- {name} -->\n).*?(<!-- end -->)"
    PAGE.write_text(
        re.sub(marked, rf"\1{table}\n\2", PAGE.read_text("utf-8"), count=1, flags=re.DOTALL), "utf-8"
    )


def main():
    flags.FLAGS(sys.argv[:1])
    pysc2_launcher.install()
    rows = ["| Figure | Real game | Simulator | Episodes | Accepted |\n|---|--:|--:|--:|--:|"]
    missed = []
    for label, values, real, low, high in measurements():
        rows.append(f"| {label} | {real} | {estimate(values)} | {len(values):,} | {low:.3g} to {high:.3g} |")
        missed += [label] * (not low <= np.mean(values) <= high)
    write_table("fidelity", rows)
    write_table("baselines", baseline_rows())
    if missed:
        sys.exit(f"Outside the accepted range: {'; '.join(missed)}")


if __name__ == "__main__":
    main()
