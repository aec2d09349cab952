"""Lets pycolab 1.2 run on current numpy and Python. Only names inside pycolab's own modules are changed."""

import collections
import collections.abc
import importlib
import importlib.util
import sys
from functools import cache
from types import ModuleType
from typing import Any

import numpy as np


class _Patched:
    """A module, as one of pycolab's files sees it."""

    def __init__(self, module: ModuleType, **replacements: Any) -> None:
        vars(self).update(replacements, _module=module)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._module, name)


class _Indices(list[int]):
    """What `where` gives. numpy no longer lets int() take an array of one element."""

    def __int__(self) -> int:
        return self[0]


@cache
def repair_pycolab() -> None:
    from pycolab import ascii_art, storytelling

    ascii_art.np = _Patched(
        np,
        vstack=lambda rows: np.vstack(list(rows)),
        fromstring=lambda text, dtype: np.frombuffer(bytes(text, "utf-8"), dtype),
        where=lambda mask: tuple(_Indices(indices.tolist()) for indices in np.nonzero(mask)),
    )
    storytelling.collections = _Patched(
        collections, Mapping=collections.abc.Mapping, Sequence=collections.abc.Sequence
    )


def import_game(name: str) -> ModuleType:
    """Import a module of pycolab games. They import curses for their `main`, and Windows has none."""
    repair_pycolab()
    if importlib.util.find_spec("_curses") is not None:
        return importlib.import_module(name)
    sys.modules["curses"] = ModuleType("curses")
    try:
        return importlib.import_module(name)
    finally:
        del sys.modules["curses"]
