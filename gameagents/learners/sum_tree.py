"""Draws places in proportion to their weights, in logarithmic time."""

import math

import numpy as np

_FAN = 16  # A level costs a few numpy calls whatever its width, so the tree is wide and shallow.


class SumTree:
    """A node is always added up afresh from its children, so that rounding errors cannot build up."""

    def __init__(self, size: int) -> None:
        self._levels = [np.zeros((math.ceil(size / _FAN), _FAN))]  # leaves first; a row holds siblings
        while len(self._levels[-1]) > 1:
            self._levels.append(np.zeros((math.ceil(len(self._levels[-1]) / _FAN), _FAN)))
        self.weights = self._levels[0].reshape(-1)[:size]
        """Change them only through `set`."""

    @property
    def total(self) -> float:
        return float(self._levels[-1].sum())

    def set(self, places: np.ndarray, weights: np.ndarray | float) -> None:
        self.weights[places] = weights
        for children, parents in zip(self._levels, self._levels[1:], strict=False):
            places = places // _FAN
            parents.reshape(-1)[places] = children[places].sum(1)

    def find(self, shares: np.ndarray) -> np.ndarray:
        """The place at each share, from 0 to 1, of the running total. It never has weight 0."""
        rows, places = np.arange(len(shares)), np.zeros(len(shares), np.int64)
        running, rest = np.zeros((len(shares), _FAN + 1)), shares * self.total
        for level in reversed(self._levels):
            np.cumsum(level[places], 1, out=running[:, 1:])
            # Rounding could otherwise carry it past the last child that has weight.
            rest = np.minimum(rest, np.nextafter(running[:, -1], 0))
            child = (running[:, 1:] > rest[:, None]).argmax(1)
            rest -= running[rows, child]
            places = places * _FAN + child
        return places
