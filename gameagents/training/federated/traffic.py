"""The names under which federated training counts its bits."""

from collections.abc import Mapping

COUNTS = UP, DOWN, AT_FULL_PRECISION = "bits_up", "bits_down", "bits_at_full_precision"


def describe_traffic(totals: Mapping[str, int]) -> str | None:
    """None for a run that counted none."""
    if not totals.get(AT_FULL_PRECISION):
        return None
    bits = totals[UP] + totals[DOWN]
    return f"sent {bits:,} bits, {bits / totals[AT_FULL_PRECISION]:.1%} of full precision"
