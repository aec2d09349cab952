"""Runs an unmodified pysc2 program on the simulator."""

import importlib.util
import logging
import os
import sys
import tempfile
from collections.abc import Sequence
from importlib.machinery import PathFinder
from pathlib import Path

from gameagents import list_games
from gameagents.errors import InputError
from gameagents.files import user_path
from gameagents_sc2.legacy import hints
from gameagents_sc2.legacy.versions import APIS, LATEST
from gameagents_sc2.maps import MINI_GAMES
from gameagents_sc2.scenario import Scenario
from gameagents_sc2.server.supervisor import supervise

# Python runs a sitecustomize module at start-up. That reaches the program and the workers that it spawns.
_SITECUSTOMIZE = """\
import sys

if sys.prefix == {prefix!r}:
    from gameagents_sc2.server.launcher import prepare_process
    from gameagents_sc2.server.supervisor import end_with

    end_with({supervisor})
    prepare_process({plugins!r}, {api!r})
"""


def prepare_process(plugins: Sequence[str], api: str = LATEST) -> None:
    # These load most of pysc2, which the supervising process can do without.
    from gameagents_sc2.legacy import libraries, modules
    from gameagents_sc2.server import pysc2_launcher

    pysc2_launcher.install([*MINI_GAMES.values(), *_registered_scenarios(plugins)])
    modules.install(APIS[api])
    libraries.restore_removed_names()
    hints.add_hints_to_tracebacks(APIS[api])
    # The server's connections would show in the program's log.
    logging.getLogger("websockets.server").setLevel(logging.WARNING)


def run_program(
    target: str, arguments: Sequence[str], *, is_module: bool, plugins: Sequence[str], api: str = LATEST
) -> None:
    """Run `python TARGET ...` or `python -m TARGET ...`. If it fails, exit with its status."""
    from gameagents_sc2.sim.rules import pack_rules

    if not is_module and not Path(target).is_file():
        raise InputError(f"there is no script {target!r}; to run a module, put -m before its name")
    if is_module and not _is_module(target):
        raise InputError(f"there is no module {target!r}")
    plugins = [str(user_path(plugin).resolve()) for plugin in plugins]
    for scenario in _registered_scenarios(plugins):
        pack_rules(scenario)
    command = [sys.executable, "-m" if is_module else "--", target, *arguments]
    with tempfile.TemporaryDirectory(prefix="gameagents-sc2-") as folder:
        hook = _SITECUSTOMIZE.format(prefix=sys.prefix, supervisor=os.getpid(), plugins=plugins, api=api)
        Path(folder, "sitecustomize.py").write_text(hook, encoding="utf-8")
        search_path = os.pathsep.join(filter(None, [folder, os.environ.get("PYTHONPATH")]))
        status = supervise(command, {**os.environ, "PYTHONPATH": search_path})
    if status:
        # absl refuses an older release's flag without a traceback.
        hints.print_hint(" ".join(command), APIS[api])
        raise SystemExit(status)


def _registered_scenarios(plugins: Sequence[str]) -> list[Scenario]:
    games = list_games(plugins)
    return [argument for game in games for argument in game.args if isinstance(argument, Scenario)]


def _is_module(name: str) -> bool:
    """Looks without importing, which would run the program's packages in this process."""
    top, *parts = name.split(".")
    spec = top and (PathFinder.find_spec(top, [str(Path.cwd())]) or importlib.util.find_spec(top))
    for part in parts:
        spec = spec and PathFinder.find_spec(part, list(spec.submodule_search_locations or ()))
    return bool(spec)
