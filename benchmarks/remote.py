"""Steps a second of random play, in a local game and in the same game served on loopback."""

import re
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from gameagents.agents.baselines import RandomAgent
from gameagents.config.job import configure
from gameagents.envs.launch import open_games
from gameagents.envs.stepper import Stepper
from gameagents.registry import Registry
from measuring import Table, chosen

GAMES = {"gym/CartPole-v1": [], "2048": [], "sc2/MoveToBeacon": ["sc2.backend = 'sim'"]}
NUM_ENVS = 16
SECONDS = 2.0


@contextmanager
def served(game: str) -> Iterator[str]:
    bindings = [word for binding in GAMES[game] for word in ("--bind", binding)]
    command = [sys.executable, "-m", "gameagents", "serve", "--game", game, "--port", "0", *bindings]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            yield "remote/" + re.findall(r"127\.0\.0\.1:\d+", server.stdout.readline())[0]
        finally:
            server.terminate()


def steps_a_second(game: str, settings: list[str]) -> float:
    """Choosing the actions is not timed."""
    config = configure(Registry(), settings=settings, game=game)
    with open_games(config, NUM_ENVS) as batch:
        stepper, player = Stepper(batch, 0), RandomAgent(batch.interface, config).player(NUM_ENVS)
        stepper.step(player.act(stepper.games, stepper.observation))
        durations: list[float] = []
        end = time.perf_counter() + SECONDS
        while time.perf_counter() < end:
            actions = player.act(stepper.games, stepper.observation)
            start = time.perf_counter()
            stepper.step(actions)
            durations.append(time.perf_counter() - start)
    return NUM_ENVS / float(np.mean(durations))


def main() -> None:
    table = Table("Game", "Local steps/s", "Served steps/s", "Added to a step")
    for game in chosen(list(GAMES)):
        local = steps_a_second(game, GAMES[game])
        with served(game) as address:
            remote = steps_a_second(address, [])
        added = f"{1000 * (1 / remote - 1 / local):.2f} ms"
        table.row(f"`{game}`", f"{local:,.0f}", f"{remote:,.0f}", added, met=True)


if __name__ == "__main__":
    main()
