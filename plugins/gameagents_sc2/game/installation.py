"""Finds StarCraft II and its maps, where pysc2 would."""

import os
from pathlib import Path
from typing import Any

from gameagents.errors import InputError
from gameagents_sc2.compat import parse_flags

# isort: split
from pysc2 import maps, run_configs
from pysc2.lib.sc_process import SC2LaunchError

# The data version with which the simulator's server answers a ping.
STAND_IN_VERSION = "gameagents-simulator"

INSTALL_HELP = (
    "Install it as https://github.com/Blizzard/s2client-proto#downloads describes, "
    "and set SC2PATH if it is not in the usual place."
)
MAPS_HELP = (
    "pysc2's wheel has no maps: get them as https://github.com/google-deepmind/pysc2#get-the-maps describes"
)


def map_names() -> list[str]:
    return list(maps.get_maps())


def _run_config(version: str | None = None) -> Any:
    parse_flags()
    try:
        return run_configs.get(version)
    except (OSError, SC2LaunchError):
        return None


def find_installation() -> Any:
    """Give pysc2's run config for the real game, or None. The simulator's stand-in does not count."""
    config = _run_config()
    return config if isinstance(config, run_configs.platforms.LocalBase) else None


def program_of(installation: Any) -> Path:
    build = f"Base{installation.version.build_version:05}"
    return Path(installation.data_dir, "Versions", build, installation._exec_name)


def has_map(config: Any, name: str) -> bool:
    try:
        maps.get(name).data(config)
    except (ValueError, TypeError):  # The file is absent, or the map exists only on Battle.net.
        return False
    return True


def require_installation(map_name: str, version: str | None, section: str = "sc2") -> Any:
    """Give pysc2's run config, or raise `InputError` with the remedy. `section` is the game's gin name."""
    try:
        config = _run_config(version)
    except ValueError as error:
        raise InputError(f"{section}.version: {error}") from None
    if config is None:
        raise InputError(
            f"{section}.backend: {map_name} is set to run on StarCraft II, which was not found. "
            + INSTALL_HELP
        )
    if isinstance(config, run_configs.platforms.LocalBase) and not os.access(program_of(config), os.X_OK):
        raise InputError(f"{section}.backend: {program_of(config)} cannot be run; see `gameagents doctor`")
    return config


def require_game(map_name: str, version: str | None) -> None:
    """Raise `InputError`, with the remedy, unless pysc2 could start this map."""
    config = require_installation(map_name, version)
    if map_name not in map_names():
        raise InputError(f"sc2.backend: pysc2 has no map {map_name}, so only 'sim' can play it")
    if not has_map(config, map_name):
        raise InputError(
            f"sc2.backend: StarCraft II lacks {config.data_dir}/Maps/{maps.get(map_name).path}. "
            f"{MAPS_HELP}. The mini-games also run with sc2.backend = 'sim'."
        )


def require_build(replay: Path, version: str, build: int, data_version: str) -> Any:
    """Give pysc2's run config for the one build that can play a replay."""
    if (installation := find_installation()) is None:
        raise InputError(f"{replay} can be played only by StarCraft II, which was not found. {INSTALL_HELP}")
    installed = sorted(
        int(path.name.removeprefix("Base")) for path in Path(installation.data_dir).glob("Versions/Base*")
    )
    if build not in installed:
        raise InputError(
            f"{replay} needs build {build} of StarCraft II (version {version}), and {installation.data_dir} "
            f"has only {', '.join(map(str, installed))}. {INSTALL_HELP}"
        )
    installation.version = run_configs.lib.Version(version, build, data_version, None)
    if not os.access(program_of(installation), os.X_OK):
        raise InputError(f"{replay} needs {program_of(installation)}, which cannot be run")
    return installation
