"""PettingZoo names no teams, so they are inferred from the rewards of random play."""

import re
from collections.abc import Sequence

import numpy as np
from scipy.sparse.csgraph import connected_components

_ALLIED_CORRELATION = 0.99


def infer_teams(names: Sequence[str], rewards: np.ndarray, simultaneous: bool) -> list[int]:
    """`rewards` is [step, seat]. Seats that share their rewards are allies.

    With simultaneous moves, so are seats whose names differ only in a number, unless they pay each other.
    """
    centred = rewards - rewards.mean(0)
    norms = np.linalg.norm(centred, axis=0)
    correlations = centred.T @ centred / np.maximum(np.outer(norms, norms), 1e-12)
    stems = np.array([re.sub(r"\d+$", "", name) for name in names])
    are_namesakes = (stems[:, None] == stems) & simultaneous & (correlations > -0.5)
    labels: list[int] = connected_components((correlations > _ALLIED_CORRELATION) | are_namesakes)[1].tolist()
    return labels
