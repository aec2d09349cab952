"""Plain Monte Carlo tree search (Kocsis and Szepesvari 2006), which judges a leaf by one random playout."""

import numpy as np

from gameagents.envs.forward_model import ForwardModel, Positions
from gameagents.envs.interface import Arrays
from gameagents.errors import game_fault
from gameagents.search import kernels
from gameagents.search.forest import Forest


def uct_moves(model: ForwardModel, roots: Positions, playouts: int) -> Arrays:
    """The move that was tried most in each position."""
    forest = Forest(model, roots, playouts)
    moves = forest.root_moves
    forest.judge_latest(model.generator.random(len(moves.positions)), 0)
    scales = np.full(forest.size, 1e-3)  # the largest return that each root has met
    for _ in range(playouts):
        leaves = kernels.descend_by_bounds(forest.nodes, forest.edges, scales)
        returns = np.zeros((forest.size, len(model.teams)))
        if new := forest.expand(leaves):
            trees, positions, their_moves = new
            forest.judge_latest(model.generator.random(len(their_moves.positions)), 0)
            try:
                returns[trees] = model.play_out(positions)
            except Exception as error:  # noqa: BLE001 - raised again, with its place
                raise game_fault("a copy of the game", error) from None
        forest.back_up(leaves, returns, 1.0)
        scales = np.maximum(scales, np.abs(returns).max(1))
    edges = forest.edges[: len(moves.positions)]
    order = np.lexsort((-edges["logit"], -edges["total"], -edges["visits"], moves.positions))
    return forest.actions(order[moves.starts])
