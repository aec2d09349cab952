"""What the benchmarks share: running the command line as a user does, and reporting against targets."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Finished:
    output: str
    seconds: float
    peak_megabytes: float
    processor_seconds: float


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        before = Path.cwd()
        os.chdir(folder)
        try:
            yield Path(folder)
        finally:
            os.chdir(before)


def gameagents(*arguments: object, environment: dict[str, str] | None = None) -> Finished:
    """Run one command, timed from the start of its process to the end."""
    start = time.perf_counter()
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        command = [sys.executable, "-m", "gameagents", *map(str, arguments)]
        process = subprocess.Popen(
            command, stdout=output, stderr=errors, env={**os.environ, **(environment or {})}
        )
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        if process.returncode:
            sys.exit(f"{' '.join(command)} failed:\n{errors.read()}")
        bytes_a_unit = 1 if sys.platform == "darwin" else 1024
        seconds, megabytes = time.perf_counter() - start, usage.ru_maxrss * bytes_a_unit / 1e6
        return Finished(output.read(), seconds, megabytes, usage.ru_utime + usage.ru_stime)


def score(agent: object, *arguments: object) -> dict[str, Any]:
    return json.loads(gameagents("eval", agent, *arguments, "--json").output)


def with_interval(result: dict[str, Any]) -> str:
    low, high = result["ci95"]
    digits = 0 if abs(result["mean_return"]) >= 100 else 2
    return f"{result['mean_return']:,.{digits}f} ± {(high - low) / 2:,.{digits}f}"


class Table:
    """Prints Markdown row by row. `finish` fails if any row missed its target."""

    def __init__(self, *columns: str) -> None:
        print(f"| {' | '.join(columns)} |\n|{'---|' * len(columns)}", flush=True)
        self._missed: list[str] = []

    def row(self, *cells: object, met: bool) -> None:
        print(f"| {' | '.join(map(str, cells))} |", flush=True)
        self._missed += [] if met else [str(cells[0])]

    def finish(self) -> None:
        if self._missed:
            sys.exit(f"Short of the target: {'; '.join(self._missed)}")


def chosen(names: list[str]) -> list[str]:
    """The rows named on the command line, or all."""
    if unknown := set(sys.argv[1:]) - set(names):
        sys.exit(f"Unknown: {', '.join(unknown)}. Choose from: {', '.join(names)}.")
    return sys.argv[1:] or names
