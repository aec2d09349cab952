"""The whole plugin contract. A plugin is a module with any of these functions, marked `@hookimpl`.

Hooks are called whenever gameagents is imported, so a plugin's entry module should import nothing
heavy, and name its code as "module:attribute".
"""

from collections.abc import Iterable
from pathlib import Path

import pluggy

from gameagents.components import Command, Finding, Game, Learner, Model, ReplayFormat

hookspec = pluggy.HookspecMarker("gameagents")
hookimpl = pluggy.HookimplMarker("gameagents")


@hookspec
def gameagents_games() -> Iterable[Game] | None:
    """Give games, to be chosen by `run.game`."""


@hookspec
def gameagents_models() -> Iterable[Model] | None:
    """Give model builders, to be chosen by `run.model`."""


@hookspec
def gameagents_learners() -> Iterable[Learner] | None:
    """Give learning algorithms, to be chosen by `run.learner`."""


@hookspec
def gameagents_configs() -> Iterable[Path] | None:
    """Give folders of gin files. `FOLDER/a/b.gin` is then found as `configs/a/b.gin`."""


@hookspec
def gameagents_zoo() -> Iterable[Path] | None:
    """Give folders of trained agents. `FOLDER/NAME/agent.safetensors` is then found as `zoo/NAME`."""


@hookspec
def gameagents_commands() -> Iterable[Command] | None:
    """Give subcommands of `gameagents`."""


@hookspec
def gameagents_replay_formats() -> Iterable[ReplayFormat] | None:
    """Give readers of games' own replay files."""


@hookspec
def gameagents_doctor() -> Iterable[Finding] | None:
    """Examine the installation. Only `gameagents doctor` calls this, so it may be slow."""
