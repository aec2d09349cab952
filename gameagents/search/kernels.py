"""Walks down and up search trees. Nodes and edges of all the trees lie in two tables."""

import math
from typing import Any

import numpy as np

from gameagents.compiling import cached_kernel

NONE = -1
# A node without edges is the end of a game. `value` is the network's, for the node's mover.
NODE = np.dtype([*((name, "i8") for name in ("first", "count", "mover", "parent_edge")), ("value", "f8")])
# `total` adds up the returns through an edge, for the mover of its `node`.
EDGE = np.dtype(
    [*((name, "i8") for name in ("node", "child", "visits")), *((name, "f8") for name in ("logit", "total"))]
)
_VISITS_OFFSET = 50  # c_visit of Danihelka et al. 2022
# The result of a move that ends the game is exact, so it may outweigh the prior more than an estimate may.
_END_WEIGHT = 8
_UNTRIED = 1e6  # above any bound
_EXPLORATION = math.sqrt(2)  # of UCB1, for returns from -1 to 1


@cached_kernel()
def improve(node: Any, nodes: Any, edges: Any, value_scale: float, out: Any) -> float:
    """Write the improved policy's logits to `out`, by edge. Gives the value under that policy.

    An edge that was never taken gets a mix of the network's value and those of the others.
    """
    first, last = node.first, node.first + node.count
    visits = most = 0
    tried = tried_value = 0.0
    for edge in edges[first:last]:
        if edge.visits:
            prior = math.exp(edge.logit) + 1e-12
            visits, most = visits + edge.visits, max(most, edge.visits)
            tried, tried_value = tried + prior, tried_value + prior * edge.total / edge.visits
    mixed = (node.value + visits * tried_value / tried) / (1 + visits) if visits else node.value
    highest = -math.inf
    for index in range(first, last):
        edge = edges[index]
        value = edge.total / edge.visits if edge.visits else mixed
        if edge.visits and not nodes[edge.child].count:
            value += (_END_WEIGHT - 1) * (value - node.value)
        out[index] = edge.logit + (_VISITS_OFFSET + most) * value_scale * value
        highest = max(highest, out[index])
    weights = expected = 0.0
    for index in range(first, last):
        edge, weight = edges[index], math.exp(out[index] - highest)
        weights += weight
        expected += weight * (edge.total / edge.visits if edge.visits else mixed)
    for index in range(first, last):
        out[index] -= highest + math.log(weights)
    return expected / weights


@cached_kernel()
def choose_at_roots(nodes: Any, edges: Any, value_scale: float, noise: Any, wanted: Any, out: Any) -> Any:
    """Of each root's edges with the `wanted` number of visits, the best. Also gives the roots' values."""
    chosen, values = np.empty(len(wanted), np.int64), np.empty(len(wanted))
    for root in range(len(wanted)):
        node, best = nodes[root], -math.inf
        values[root], chosen[root] = improve(node, nodes, edges, value_scale, out), node.first
        for index in range(node.first, node.first + node.count):
            if edges[index].visits == wanted[root] and out[index] + noise[index] > best:
                chosen[root], best = index, out[index] + noise[index]
    return chosen, values


@cached_kernel()
def _edge_by_policy(node: Any, nodes: Any, edges: Any, value_scale: float, out: Any) -> int:
    improve(node, nodes, edges, value_scale, out)
    chosen, best = node.first, -math.inf
    visits = edges[node.parent_edge].visits  # one more than its own edges have
    for index in range(node.first, node.first + node.count):
        lack = math.exp(out[index]) - edges[index].visits / visits
        if lack > best:
            chosen, best = index, lack
    return chosen


@cached_kernel()
def descend_by_policy(nodes: Any, edges: Any, value_scale: float, chosen: Any, out: Any) -> None:
    """Follow each of the `chosen` edges to a leaf's, so that visits approach the improved policy."""
    for tree in range(len(chosen)):
        child = edges[chosen[tree]].child
        while child != NONE and nodes[child].count:
            chosen[tree] = _edge_by_policy(nodes[child], nodes, edges, value_scale, out)
            child = edges[chosen[tree]].child


@cached_kernel()
def _edge_by_bounds(node: Any, edges: Any, scale: float) -> int:
    chosen, best, visits = node.first, -math.inf, 1
    for edge in edges[node.first : node.first + node.count]:
        visits += edge.visits
    reach = _EXPLORATION * math.sqrt(math.log(visits))
    for index in range(node.first, node.first + node.count):
        edge, bound = edges[index], _UNTRIED + edges[index].logit
        if edge.visits:
            bound = edge.total / edge.visits / scale + reach / math.sqrt(edge.visits)
        if bound > best:
            chosen, best = index, bound
    return chosen


@cached_kernel()
def descend_by_bounds(nodes: Any, edges: Any, scales: Any) -> Any:
    """Give each tree's edge to a leaf, by UCT. Untried edges come first, in the order of their logits."""
    chosen = np.empty(len(scales), np.int64)
    for tree in range(len(scales)):
        child = tree
        while child != NONE and nodes[child].count:
            chosen[tree] = _edge_by_bounds(nodes[child], edges, scales[tree])
            child = edges[chosen[tree]].child
    return chosen


@cached_kernel()
def back_up(nodes: Any, edges: Any, rewards: Any, discount: float, leaves: Any, returns: Any) -> None:
    """`rewards` [node, seat] were given on the way into a node. `returns` become the roots'."""
    for tree in range(len(leaves)):
        index = leaves[tree]
        while index != NONE:
            edge = edges[index]
            for seat in range(returns.shape[1]):
                returns[tree, seat] = rewards[edge.child, seat] + discount * returns[tree, seat]
            edge.visits += 1
            edge.total += returns[tree, nodes[edge.node].mover]
            index = nodes[edge.node].parent_edge
