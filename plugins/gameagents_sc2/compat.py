"""Makes pysc2 4.0.0 importable on current Python and protobuf. Import pysc2's modules after this one."""

import ast
import importlib
import importlib.util
import os
import random
import sys
from pathlib import Path
from typing import Any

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


def parse_flags() -> None:
    """Let pysc2 read the defaults of its flags, without showing it our command line."""
    if not flags.FLAGS.is_parsed():
        flags.FLAGS.mark_as_parsed()


# pysc2's environment imports pygame, whose greeting would spoil standard output.
os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
_rebuild_protocol_modules()
features = _import_features()
actions = features.actions
