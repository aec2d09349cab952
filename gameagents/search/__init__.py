"""Tree search, in many games at once. A learner can use it as its teacher."""

from gameagents.envs.forward_model import ForwardModel, Moves, Positions, Successors, legal_moves
from gameagents.search.gumbel import Advice, GumbelSearch, seat_values
from gameagents.search.self_play import SelfPlay

__all__ = [
    "Advice",
    "ForwardModel",
    "GumbelSearch",
    "Moves",
    "Positions",
    "SelfPlay",
    "Successors",
    "legal_moves",
    "seat_values",
]
