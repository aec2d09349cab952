"""Lets the `gameagents` command end quietly on Ctrl-C while the package is being imported."""

import os
import signal
import sys
from pathlib import Path
from typing import Any


def _quietly(kind: type[BaseException], *details: Any) -> None:
    if not issubclass(kind, KeyboardInterrupt):
        return sys.__excepthook__(kind, *details)
    print("Interrupted.", file=sys.stderr, flush=True)
    os._exit(128 + signal.SIGINT)


# Until Python has found the module of `-m`, the program's name is "-m".
_program = sys.orig_argv[-len(sys.argv)] if sys.argv[:1] == ["-m"] else "".join(sys.argv[:1])
if Path(_program).name in ("gameagents", "gameagents.exe"):
    sys.excepthook = _quietly
