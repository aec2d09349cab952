"""What each map offers a seat."""

from typing import NamedTuple


class Offer(NamedTuple):
    seats: int
    """Marines beyond these get no orders until a seat is free, and fight of their own accord."""
    targets: int
    allies: int
    """How many of the nearest of each a seat sees."""
    units: int
    """The most that can be on the map at once."""


PER_UNIT_MAPS = {
    "CollectMineralShards": Offer(2, 20, 1, 22),
    "FindAndDefeatZerglings": Offer(3, 6, 2, 28),
    "DefeatRoaches": Offer(24, 4, 3, 128),
    "DefeatZerglingsAndBanelings": Offer(24, 10, 3, 128),
}
