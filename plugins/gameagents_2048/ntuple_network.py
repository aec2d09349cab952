"""The n-tuple network: tables of weights, looked up by the tiles in a few cells."""

from typing import Annotated

import numpy as np

from gameagents import InputError, Range
from gameagents.specs import ActionSpec, ObservationSpec
from gameagents_2048.ntuple_kernels import CELLS, SIDE, SYMMETRIES, TILES, weigh_moves

Tuples = tuple[tuple[Annotated[int, Range(0, CELLS - 1)], ...], ...]

# From Matsuzaki 2016, "Systematic selection of N-tuple networks".
_FOUR_SIXES = ((0, 1, 2, 4, 5, 6), (1, 2, 5, 6, 9, 13), (0, 1, 2, 3, 4, 5), (0, 1, 5, 6, 7, 10))
_MAX_LENGTH = 6  # the kernels add a tuple's tiles up in 16 bits
_MAX_TUPLES = 16
_NEW_TILES = {1: 0.9, 2: 0.1}
_BOARDS_AT_ONCE = 2048  # bounds the memory of a search


class NTupleNetwork:
    """The value of an afterstate is the sum of one weight for each tuple, in each of the 8 symmetries."""

    def __init__(
        self,
        observation_spec: ObservationSpec,
        action_spec: ActionSpec,
        *,
        tuples: Tuples = _FOUR_SIXES,
        initial_value: Annotated[float, Range(-1e7, 1e7)] = 0.0,
        search_depth: Annotated[int, Range(0, 3)] = 0,
    ) -> None:
        if "board" not in observation_spec or observation_spec["board"].shape != (1, SIDE, SIDE):
            raise InputError(
                "run.model: ntuple plays only 2048 on its 4 x 4 board. Use a neural model for another "
                "game or game2048.size."
            )
        if not 1 <= len(tuples) <= _MAX_TUPLES or len(set(tuples)) < len(tuples):
            raise InputError(f"ntuple.tuples must hold 1 to {_MAX_TUPLES} different tuples")
        for cells in tuples:
            if not 1 <= len(cells) <= _MAX_LENGTH or len(set(cells)) < len(cells):
                raise InputError(
                    f"ntuple.tuples: each needs 1 to {_MAX_LENGTH} different cells, unlike {list(cells)}"
                )
        self._tuples = tuples
        self._search_depth = search_depth
        self.features = len(tuples) * SYMMETRIES
        self.layout = np.zeros((len(tuples), 2 + _MAX_LENGTH), np.uint32)
        size = 0
        for row, cells in zip(self.layout, tuples, strict=True):
            row[: 2 + len(cells)] = size, len(cells), *cells
            size += TILES ** len(cells)
        # One array, for which numpy asks Linux for huge pages.
        self.table = np.full(size, initial_value / self.features, np.float32)

    def weights(self) -> dict[str, np.ndarray]:
        """A view of each tuple's table, named by its cells.

        An index, read in base 4, is each tile's exponent // 4 and then each one's exponent % 4. That keeps
        the weights of similar boards close together in memory.
        """
        names = ["cells_" + "_".join(map(str, cells)) for cells in self._tuples]
        return dict(zip(names, np.split(self.table, self.layout[1:, 0]), strict=True))

    def move_values(self, boards: np.ndarray) -> np.ndarray:
        """[board, move]: the score that is still to come after choosing each move; -inf if it is illegal."""
        return self._expectimax(np.array(boards, np.uint8, order="C").reshape(-1, CELLS), self._search_depth)

    def _expectimax(self, boards: np.ndarray, depth: int) -> np.ndarray:
        if depth and len(boards) > _BOARDS_AT_ONCE:
            return np.concatenate([self._expectimax(half, depth) for half in np.array_split(boards, 2)])
        afterstates, rewards, values = weigh_moves(self.table, self.layout, boards)
        if depth == 0:
            return rewards + values
        legal = rewards >= 0
        afterstates = afterstates[legal]
        parents, cells = np.nonzero(afterstates == 0)
        children, totals = afterstates[parents], np.zeros(len(afterstates))
        for tile, chance in _NEW_TILES.items():
            children[np.arange(len(children)), cells] = tile
            # Column by column, as numpy is slow to reduce short rows.
            best = np.maximum.reduce(self._expectimax(children, depth - 1).T.copy())
            totals += chance * np.bincount(parents, np.where(best == -np.inf, 0, best), len(totals))
        rewards[legal] += totals / np.bincount(parents)
        return rewards
