"""The plugin that supplies the shipped gin files."""

from pathlib import Path

from gameagents import hookimpl


@hookimpl
def gameagents_configs() -> list[Path]:
    return [Path(__file__).parent]
