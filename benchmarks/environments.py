"""Steps a second of 2048 and Marauders on one core, beside pgx and pycolab: python benchmarks/environments.py

Needs Linux and the `peers` extra. Every side plays random legal actions, and the time includes
choosing them, the observations and the resets.
"""

import os
import time

import gymnasium
import numba
import numpy as np

import gameagents  # noqa: F401 - registers the Gymnasium ids
from gameagents_marauders import import_game
from measuring import Table

GAMES = 1024
SECONDS = 2


def rate(play, steps):
    """The best of three, after a first call that compiles."""
    play()
    rates = []
    for _ in range(3):
        start, calls = time.perf_counter(), 0
        while time.perf_counter() - start < SECONDS / 3:
            play()
            calls += 1
        rates.append(calls * steps / (time.perf_counter() - start))
    return max(rates)


@numba.njit
def random_legal(masks, draws):
    actions = np.zeros(len(masks), np.int64)
    for game in range(len(masks)):
        rank = int(draws[game] * (masks[game, 0] + masks[game, 1] + masks[game, 2] + masks[game, 3]))
        for action in range(3):
            rank -= masks[game, action]
            actions[game] += rank >= 0
    return actions


def ours(env_id):
    env, generator = gymnasium.make_vec(env_id, GAMES), np.random.default_rng(0)
    observation, everything = env.reset(seed=0)[0], np.ones((GAMES, 4), np.int8)

    def play():
        nonlocal observation
        masks = observation["action_mask"] if isinstance(observation, dict) else everything
        observation = env.step(random_legal(masks, generator.random(GAMES, np.float32)))[0]

    # In Gymnasium's default autoreset mode, one call in an episode only resets. It does not count.
    ends = 0
    for _ in range(1000):
        play()
        ends += env._ended.sum()
    return rate(play, GAMES - ends / 1000)


def pgx_2048():
    import jax
    import pgx
    from pgx.experimental import act_randomly, auto_reset

    env, length = pgx.make("2048"), 100
    step = jax.vmap(auto_reset(env.step, env.init))

    def advance(state, key):
        action_key, step_key = jax.random.split(key)
        action = act_randomly(action_key, state.legal_action_mask)
        return step(state, action, jax.random.split(step_key, GAMES)), None

    scan = jax.jit(lambda state, key: jax.lax.scan(advance, state, jax.random.split(key, length))[0])
    start = jax.jit(jax.vmap(env.init))(jax.random.split(jax.random.PRNGKey(0), GAMES))
    return rate(lambda: jax.block_until_ready(scan(start, jax.random.PRNGKey(1))), GAMES * length)


def pycolab_marauders():
    example, generator = import_game("pycolab.examples.extraterrestrial_marauders"), np.random.default_rng(0)
    game = None

    def play():
        nonlocal game
        for action in generator.integers(4, size=100).tolist():
            if game is None or game.game_over:
                game = example.make_game()
                game.its_showtime()
            game.play(action)

    return rate(play, 100)


def main():
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    table = Table("Game", "Peer", "Its steps/s", "Ours", "Ratio", "Target")
    for game, peer, measure, target in [
        ("2048", "pgx", pgx_2048, 5),
        ("Marauders", "pycolab", pycolab_marauders, 50),
    ]:
        theirs, own = measure(), ours(f"gameagents/{game}-v0")
        table.row(
            game,
            peer,
            f"{theirs:,.0f}",
            f"{own:,.0f}",
            f"{own / theirs:.1f}",
            target,
            met=own >= target * theirs,
        )
    table.finish()


if __name__ == "__main__":
    main()
