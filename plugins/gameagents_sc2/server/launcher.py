"""Runs an unmodified pysc2 program on the simulator."""

import importlib.util
import os
import runpy
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from gameagents.errors import InputError
from gameagents.registry import Registry
from gameagents_sc2.maps import MINI_GAMES
from gameagents_sc2.scenario import Scenario
from gameagents_sc2.server import stand_in
from gameagents_sc2.sim.rules import pack_rules

# Python runs a sitecustomize module at start-up. That reaches the workers that a program spawns.
_SITECUSTOMIZE = """\
import sys

if sys.prefix == {prefix!r}:
    from gameagents_sc2.server.launcher import prepare_process

    prepare_process({plugins!r})
"""


def prepare_process(plugins: Sequence[str]) -> None:
    games = Registry(plugins).games.values()
    added = [argument for game in games for argument in game.args if isinstance(argument, Scenario)]
    for scenario in added:
        pack_rules(scenario)
    stand_in.install([*MINI_GAMES.values(), *added])


def run_program(target: str, arguments: Sequence[str], *, is_module: bool, plugins: Sequence[str]) -> None:
    """Behave as `python TARGET ...` or `python -m TARGET ...` would."""
    if not is_module and not Path(target).is_file():
        raise InputError(f"there is no script {target!r}; to run a module, put -m before its name")
    plugins = [str(Path(plugin).expanduser().resolve()) for plugin in plugins]
    prepare_process(plugins)
    sys.argv = [target, *arguments]
    sys.path.insert(0, str(Path.cwd() if is_module else Path(target).resolve().parent))
    if is_module and not _is_importable(target):
        raise InputError(f"there is no module {target!r}")
    with tempfile.TemporaryDirectory(prefix="gameagents-sc2-") as folder:
        hook = _SITECUSTOMIZE.format(prefix=sys.prefix, plugins=plugins)
        Path(folder, "sitecustomize.py").write_text(hook, encoding="utf-8")
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [folder, os.environ.get("PYTHONPATH")]))
        if is_module:
            runpy.run_module(target, run_name="__main__", alter_sys=True)
        else:
            runpy.run_path(target, run_name="__main__")


def _is_importable(module: str) -> bool:
    try:
        return importlib.util.find_spec(module) is not None
    except (ImportError, ValueError):
        return False
