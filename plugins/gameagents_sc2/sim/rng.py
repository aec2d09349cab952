"""Each game's own random numbers, from SplitMix64 (Steele, Lea and Flood 2014)."""

import numpy as np

from gameagents_sc2.sim.jit import compiled, inlined
from gameagents_sc2.sim.state import Game

_INCREMENT = np.uint64(0x9E3779B97F4A7C15)
_FIRST_MULTIPLIER = np.uint64(0xBF58476D1CE4E5B9)
_SECOND_MULTIPLIER = np.uint64(0x94D049BB133111EB)
_LOW_BITS, _HASH_MULTIPLIER = 2**32 - 1, 0x45D9F3B


@compiled
def uniform(game: Game, low: float, high: float) -> float:
    game.status.random += _INCREMENT
    bits = game.status.random
    bits = (bits ^ (bits >> np.uint64(30))) * _FIRST_MULTIPLIER
    bits = (bits ^ (bits >> np.uint64(27))) * _SECOND_MULTIPLIER
    bits ^= bits >> np.uint64(31)
    return low + (high - low) * float(bits >> np.uint64(11)) / 2.0**53


@inlined
def list_rank(game: Game, slot: int) -> int:
    """Sorting by it shuffles the units, in another way at each loop, and draws no random number."""
    bits = np.int64(game.status.random & np.uint64(_LOW_BITS)) + (game.status.loop << 9) + slot
    for _ in range(3):
        bits = (((bits >> 16) ^ bits) & _LOW_BITS) * _HASH_MULTIPLIER & _LOW_BITS
    return bits >> 1
