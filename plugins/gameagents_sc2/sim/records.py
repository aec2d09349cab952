"""Lets ordinary Python read a game as compiled code does, and so call the engine's small functions."""

from collections.abc import Iterator
from typing import Any

import numpy as np


class Attributes:
    """A record whose fields are read-only attributes. Each is fetched once, so make one for each moment."""

    def __init__(self, record: np.void) -> None:
        self._record = record

    def __getattr__(self, name: str) -> Any:
        vars(self)[name] = value = _wrap(self._record[name])
        return value


class _Rows:
    def __init__(self, records: np.ndarray) -> None:
        self._records = records
        self._fetched: dict[Any, Any] = {}

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[row] for row in range(*index.indices(len(self._records)))]
        if index not in self._fetched:
            self._fetched[index] = _wrap(self._records[index])
        return self._fetched[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self[:])


def _wrap(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return _Rows(value) if value.dtype.names else value
    return Attributes(value) if isinstance(value, np.void) else value.item()
