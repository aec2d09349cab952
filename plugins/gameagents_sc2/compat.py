"""Makes pysc2 4.0.0 work on current Python, protobuf and numpy. Import pysc2's modules after this one."""

import ast
import importlib
import importlib.util
import math
import os
import random
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from absl import flags
from google.protobuf import descriptor_pool
from google.protobuf.internal import builder

__all__ = ["actions", "features", "parse_flags"]

# Each depends only on those before it.
_PROTOCOL_FILES = ("common", "data", "debug", "error", "query", "raw", "score", "spatial", "ui", "sc2api")


def _rebuild_protocol_modules() -> None:
    """Replace generated code that protobuf refuses to run by modules built from its descriptors."""
    package = importlib.import_module("s2clientprotocol")
    for stem in _PROTOCOL_FILES:
        name = f"s2clientprotocol.{stem}_pb2"
        spec = importlib.util.find_spec(name)
        if name in sys.modules or spec is None or spec.origin is None:
            continue
        _, is_old, rest = Path(spec.origin).read_text(encoding="utf-8").partition("serialized_pb=_b(")
        if not is_old:
            continue
        literal = rest.partition("\n")[0].rstrip(",").removesuffix(")")
        descriptor = descriptor_pool.Default().AddSerializedFile(ast.literal_eval(literal).encode("latin1"))
        module = importlib.util.module_from_spec(spec)
        vars(module)["DESCRIPTOR"] = descriptor
        builder.BuildMessageAndEnumDescriptors(descriptor, vars(module))
        builder.BuildTopDescriptorsAndMessages(descriptor, name, vars(module))
        sys.modules[name] = module
        setattr(package, f"{stem}_pb2", module)


def _import_features() -> Any:
    """pysc2 mixes its display colours with the two-argument `shuffle` that Python 3.11 removed."""
    shuffle = random.shuffle
    vars(random)["shuffle"] = lambda items, _=None: random.Random(0).shuffle(items)
    try:
        return importlib.import_module("pysc2.lib.features")
    finally:
        vars(random)["shuffle"] = shuffle


def _fall_back(owner: type, name: str, fallback: Callable[..., Any]) -> None:
    """Where a method refuses its arguments, try another, which raises if they are really wrong."""
    method = getattr(owner, name)

    def attempt(*arguments: Any) -> Any:
        try:
            return method(*arguments)
        except (IndexError, TypeError):
            pass
        return fallback(*arguments)

    setattr(owner, name, attempt)


def _mend_named_arrays() -> None:
    """numpy 2 probes, reshapes and indexes its arguments in ways that pysc2's arrays do not survive."""
    module = importlib.import_module("pysc2.lib.named_array")
    named = module.NamedNumpyArray

    def keep_fitting_names(self: Any, source: Any) -> None:
        names = getattr(source, "_index_names", ())
        if len(names) != self.ndim:
            names = [None] * self.ndim
        self._index_names = [
            axis if axis and len(axis) == size else None for axis, size in zip(names, self.shape, strict=True)
        ]

    def get_by_name(self: Any, name: str) -> Any:
        names = vars(self).get("_index_names")
        if not (names and names[0] and name in names[0]):
            raise AttributeError(f"Bad attribute name: {name}")
        return np.ndarray.__getitem__(self, names[0][name]) if self.ndim == 1 else self[name]

    named.__array_finalize__, named.__getattr__ = keep_fitting_names, get_by_name
    _fall_back(named, "__getitem__", lambda self, indices: np.asarray(self)[self._indices(indices)])
    _fall_back(named, "__repr__", lambda self: repr(np.asarray(self)))
    # A copy must again be its own `__dict__`.
    module.NamedDict.__reduce__ = lambda self: (type(self), (dict(self),))


def _mend_points() -> None:
    """A network's output is often an array of one number, which numpy no longer takes for that number."""
    point = importlib.import_module("pysc2.lib.point").Point
    _fall_back(point, "floor", lambda self: point(*(math.floor(np.asarray(value).item()) for value in self)))


def _defer_video_writer() -> None:
    """pysc2's environment imports it for videos of the window. It loads most of scipy, in over a second."""
    spec: Any = importlib.util.find_spec("pysc2.lib.video_writer")
    module = importlib.util.module_from_spec(spec)

    def load(name: str) -> Any:
        if name != "VideoWriter":
            raise AttributeError(f"module {spec.name!r} has no attribute {name!r}")
        spec.loader.exec_module(module)
        return module.VideoWriter

    vars(module)["__getattr__"] = load
    vars(sys.modules["pysc2.lib"])["video_writer"] = sys.modules.setdefault(spec.name, module)


def parse_flags() -> None:
    """Let pysc2 read the defaults of its flags, without showing it our command line."""
    if not flags.FLAGS.is_parsed():
        flags.FLAGS.mark_as_parsed()


# pysc2's environment imports pygame, whose greeting would spoil standard output.
os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
_rebuild_protocol_modules()
features = _import_features()
actions = features.actions
_mend_named_arrays()
_mend_points()
_defer_video_writer()
