"""Batched random play, for the other sc2_ benchmarks."""

import numpy as np


def random_actions(env, masks, generator):
    """Uniform over each game's available functions, and over their arguments."""
    count = len(masks)
    offered = np.flatnonzero(masks.any(axis=0))
    actions = {
        name: generator.integers(head.nvec if head.shape else head.n, size=(count, *head.shape))
        for name, head in env.single_action_space.items()
    }
    actions["function"] = offered[
        (generator.random((count, len(offered))) * masks[:, offered]).argmax(axis=1)
    ]
    return actions
