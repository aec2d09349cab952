"""The plugin that supplies the trained agents. `benchmarks/zoo.py` makes them."""

from pathlib import Path

from gameagents import hookimpl


@hookimpl
def gameagents_zoo() -> list[Path]:
    return [Path(__file__).parent]
