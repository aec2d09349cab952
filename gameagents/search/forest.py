"""One search tree for each of some positions. All grow together, so their leaves come in batches."""

from typing import Any

import numpy as np
import torch

from gameagents.envs.forward_model import ForwardModel, Moves, Positions, legal_moves
from gameagents.envs.interface import Arrays
from gameagents.errors import game_fault
from gameagents.search import kernels
from gameagents.search.kernels import EDGE, NODE, NONE


class Forest:
    """The roots are the first nodes, and their `root_moves` the first edges."""

    def __init__(self, model: ForwardModel, roots: Positions, simulations: int) -> None:
        self._model, self.size = model, len(roots.states)
        # torch's generator is the one that runs seed and save.
        model.generator = np.random.default_rng(int(torch.randint(2**62, ())))
        self.nodes = np.zeros(self.size * (simulations + 1), NODE)
        self.edges = np.zeros(0, EDGE)
        self._rewards = np.zeros((len(self.nodes), len(model.teams)))
        self._states = np.empty(len(self.nodes), object)
        self._choices = np.zeros((len(model.interface.action.heads), 0), np.int64)
        self._node_count, self._edge_count = self.size, 0
        self.nodes["parent_edge"] = NONE
        self.root_moves = self._open(np.arange(self.size), roots)

    def actions(self, edges: np.ndarray) -> Arrays:
        return dict(zip(self._model.interface.action.heads, self._choices[:, edges], strict=True))

    def expand(self, leaves: np.ndarray) -> tuple[np.ndarray, Positions, Moves] | None:
        """Play the untried ones of these edges. Gives the trees whose games go on, and where they stand."""
        trees = np.flatnonzero(self.edges["child"][leaves] == NONE)
        if not len(trees):
            return None
        edges, children = leaves[trees], self._node_count + np.arange(len(trees))
        parents = self.edges["node"][edges]
        try:
            rewards, continues, positions = self._model.play(
                self._states[parents].tolist(), self.nodes["mover"][parents], self.actions(edges)
            )
        except Exception as error:  # noqa: BLE001 - raised again, with its place
            raise game_fault("a copy of the game", error) from None
        self._node_count += len(trees)
        self.edges["child"][edges], self.nodes["parent_edge"][children] = children, edges
        self._rewards[children] = rewards
        if not continues.any():
            return None
        return trees[continues], positions, self._open(children[continues], positions)

    def judge_latest(self, logits: Any, values: Any) -> None:
        """Give the moves and the positions that were added last their priors and values."""
        self.edges["logit"][self._latest_edges], self.nodes["value"][self._latest_nodes] = logits, values

    def back_up(self, leaves: np.ndarray, returns: np.ndarray, discount: float) -> None:
        kernels.back_up(self.nodes, self.edges, self._rewards, discount, leaves, returns)

    def _open(self, nodes: np.ndarray, positions: Positions) -> Moves:
        moves = legal_moves(self._model.interface.action, positions.observation)
        edges = slice(self._edge_count, self._edge_count + len(moves.positions))
        if edges.stop > len(self.edges):
            room = 2 * edges.stop
            self.edges = np.concatenate([self.edges, np.zeros(room, EDGE)])
            self._choices = np.pad(self._choices, ((0, 0), (0, room)))
        self.edges["node"][edges], self.edges["child"][edges] = nodes[moves.positions], NONE
        self._choices[:, edges] = list(moves.actions.values())
        self.nodes["first"][nodes], self.nodes["count"][nodes] = edges.start + moves.starts, moves.counts
        self.nodes["mover"][nodes] = positions.movers
        self._states[nodes] = np.fromiter(positions.states, object, len(nodes))
        self._edge_count, self._latest_edges, self._latest_nodes = edges.stop, edges, nodes
        return moves
