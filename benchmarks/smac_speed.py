"""Steps a second of smac/<map> and of JaxMARL's SMAX, on one core: python benchmarks/smac_speed.py

Both play 256 games with random legal actions, and compute all observations, masks and the state.
SMAX needs the `peers` extra. The two take turns, and each keeps its best time.
"""

import os
import time

import numba
import numpy as np

from gameagents_sc2.smac.settings import make_vector_env
from measuring import Table

GAMES, STEPS, ROUNDS, TARGET = 256, 100, 7, 5


@numba.njit
def random_legal(masks, draws):
    actions = np.zeros(draws.shape, np.int64)
    for game in range(len(masks)):
        for seat in range(masks.shape[1]):
            rank, legal = int(draws[game, seat] * masks[game, seat].sum()), 0
            for action in range(masks.shape[2]):
                legal += masks[game, seat, action]
                actions[game, seat] += legal <= rank
    return actions


def ours(name):
    env, games = make_vector_env(name, num_envs=GAMES, backend="sim"), np.arange(GAMES)
    env.reset(seed=0)
    generator = np.random.default_rng(0)

    def play():
        for _ in range(STEPS):
            masks = env.observe(games)["seats"]["action_mask"]
            _, terminated, truncated = env.step_games(
                games, random_legal(masks, generator.random(masks.shape[:2]))
            )
            env.reset_games(np.flatnonzero(terminated | truncated))

    return play


def smax(name):
    # Imported only on one core, as JAX otherwise starts threads that spin on the others, at its own cost.
    import jax
    import jaxmarl
    from jaxmarl.environments.smax import map_name_to_scenario

    env = jaxmarl.make("HeuristicEnemySMAX", scenario=map_name_to_scenario(name))

    def step(carried, key):
        state, legal = carried[1], env.get_avail_actions(carried[1])
        own_key, *keys = jax.random.split(key, len(env.agents) + 1)
        logits = {agent: jax.numpy.where(legal[agent] > 0, 0.0, -1e9) for agent in env.agents}
        actions = {
            agent: jax.random.categorical(k, logits[agent]) for agent, k in zip(env.agents, keys, strict=True)
        }
        return env.step(own_key, state, actions)[:2], None

    run = jax.jit(jax.vmap(lambda key: jax.lax.scan(step, env.reset(key), jax.random.split(key, STEPS))[0]))
    return lambda: jax.block_until_ready(run(jax.random.split(jax.random.PRNGKey(0), GAMES)))


def seconds(play):
    start = time.perf_counter()
    play()
    return time.perf_counter() - start


def main():
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    table = Table("Map", "Ours, steps a second", "SMAX", "Ratio", "Target")
    for name in ("3m", "8m", "2s3z"):
        players = ours(name), smax(name)
        own, peer = GAMES * STEPS / np.min([list(map(seconds, players)) for _ in range(ROUNDS)], 0)
        table.row(name, f"{own:,.0f}", f"{peer:,.0f}", f"{own / peer:.1f}", TARGET, met=own >= TARGET * peer)
    table.finish()


if __name__ == "__main__":
    main()
