"""The latest positions of self-play, with what the search made of them."""

from typing import Any

import numpy as np
import torch

Arrays = dict[str, np.ndarray]
POLICY, RETURN = "target:policy", "target:return"


class Window:
    """A ring of rows. `POLICY` has a column for each legal move in turn, and widens as positions need."""

    def __init__(self, size: int) -> None:
        self._size, self._written = size, 0
        self._columns: Arrays = {}

    def __len__(self) -> int:
        return min(self._written, self._size)

    def add(self, rows: Arrays) -> None:
        if not self._columns:
            self._columns = {
                key: np.zeros((self._size, *own.shape[1:]), own.dtype) for key, own in rows.items()
            }
        width = max(rows[POLICY].shape[1], self._columns[POLICY].shape[1])
        rows, self._columns[POLICY] = (
            rows | {POLICY: _widened(rows[POLICY], width)},
            _widened(self._columns[POLICY], width),
        )
        places = (self._written + np.arange(len(rows[POLICY]))) % self._size
        for key, column in self._columns.items():
            column[places] = rows[key]
        self._written += len(places)

    def draw(self, count: int) -> Arrays:
        places = torch.randint(len(self), (count,)).numpy()
        return {key: column[places] for key, column in self._columns.items()}

    def get_state(self) -> dict[str, Any]:
        return {
            "rows": {key: own[: len(self)] for key, own in self._columns.items()},
            "written": self._written,
        }

    def set_state(self, state: dict[str, Any]) -> None:
        self._columns, self._written = {}, 0
        if state["rows"]:
            self.add(state["rows"])
        self._written = state["written"]


def _widened(table: np.ndarray, width: int) -> np.ndarray:
    return table if table.shape[1] == width else np.pad(table, ((0, 0), (0, width - table.shape[1])))
