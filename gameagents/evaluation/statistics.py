"""Summaries of scores, and their intervals."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import special


def mean_interval(values: Sequence[float]) -> tuple[float, float] | None:
    """Student's 95% interval for the mean; None for a single value."""
    if len(values) < 2:
        return None
    reach = special.stdtrit(len(values) - 1, 0.975) * np.std(values, ddof=1) / np.sqrt(len(values))
    return float(np.mean(values) - reach), float(np.mean(values) + reach)


def interquartile_mean(values: np.ndarray) -> np.ndarray:
    """The mean of the middle half of the last axis."""
    count = values.shape[-1]
    return np.sort(values)[..., count // 4 : count - count // 4].mean(-1)


def bootstrap_interval(
    scores: np.ndarray, statistic: Callable[[np.ndarray], np.ndarray], draws: int = 2000
) -> tuple[float, float]:
    """A 95% percentile interval for a statistic of the pooled `scores`, which are [run, episode].

    Runs are drawn first and then episodes within them, so that it reflects the luck of seeds too.
    """
    generator, (runs, episodes) = np.random.default_rng(0), scores.shape
    estimates = []
    for _ in range(draws):
        rows = generator.integers(runs, size=(runs, 1))
        estimates.append(statistic(scores[rows, generator.integers(episodes, size=(runs, episodes))].ravel()))
    low, high = np.quantile(estimates, [0.025, 0.975])
    return float(low), float(high)
