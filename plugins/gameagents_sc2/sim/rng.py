"""Each game's own random numbers, from SplitMix64 (Steele, Lea and Flood 2014)."""

import numpy as np

from gameagents_sc2.sim.jit import compiled
from gameagents_sc2.sim.state import Game

_INCREMENT = np.uint64(0x9E3779B97F4A7C15)
_FIRST_MULTIPLIER = np.uint64(0xBF58476D1CE4E5B9)
_SECOND_MULTIPLIER = np.uint64(0x94D049BB133111EB)


@compiled
def uniform(game: Game, low: float, high: float) -> float:
    game.status.random += _INCREMENT
    bits = game.status.random
    bits = (bits ^ (bits >> np.uint64(30))) * _FIRST_MULTIPLIER
    bits = (bits ^ (bits >> np.uint64(27))) * _SECOND_MULTIPLIER
    bits ^= bits >> np.uint64(31)
    return low + (high - low) * float(bits >> np.uint64(11)) / 2.0**53
