"""Statistics for `gameagents sc2 compare`."""

from collections.abc import Sequence
from statistics import fmean, variance

from scipy import special


def difference_interval(first: Sequence[float], second: Sequence[float]) -> tuple[float, float] | None:
    """Welch's 95% interval for the difference of two means. Seeds do not pair the back ends' episodes."""
    if min(len(first), len(second)) < 2:
        return None
    shares = [(variance(sample) / len(sample), len(sample) - 1) for sample in (first, second)]
    total = sum(share for share, _ in shares)
    freedom = total**2 / sum(share**2 / degrees for share, degrees in shares) if total else 1
    reach = float(special.stdtrit(freedom, 0.975)) * total**0.5
    difference = fmean(first) - fmean(second)
    return difference - reach, difference + reach
