"""The StarCraft II lines of `gameagents doctor`."""

import os
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any

from gameagents import Finding
from gameagents_sc2.maps import MINI_GAMES


def examine() -> Iterator[Finding]:
    try:
        from gameagents_sc2.game import installation, match  # noqa: F401
    except Exception as error:  # noqa: BLE001 - a broken install can raise anything
        remedy = "pip install --force-reinstall pysc2==4.0.0 s2clientprotocol 'protobuf>=5'"
        yield Finding("pysc2", "problem", f"cannot be imported: {error!r}", remedy)
        return
    versions = ", ".join(f"{name} {version(name)}" for name in ("s2clientprotocol", "protobuf"))
    yield Finding("pysc2", "ok", f"{version('pysc2')}, with {versions}")
    if config := installation.find_installation():
        yield _examine_program(config)
        missing = [name for name in MINI_GAMES if not installation.has_map(config, name)]
        folder = Path(config.data_dir, "Maps", "mini_games")
        if missing:
            detail = f"{folder} lacks {', '.join(missing)}"
            yield Finding("StarCraft II maps", "problem", detail, f"{installation.MAPS_HELP}.")
        else:
            yield Finding("StarCraft II maps", "ok", f"all {len(MINI_GAMES)} mini-games are in {folder}")
    elif path := os.environ.get("SC2PATH"):
        detail = f"SC2PATH is {path}, which has no Versions/Base* folder of version 3.16.1 or later"
        yield Finding("StarCraft II", "problem", detail, "Point SC2PATH at the game's folder, or unset it.")
    else:
        detail = "not found; the mini-games run on the simulator"
        yield Finding("StarCraft II", "note", detail, installation.INSTALL_HELP)


def _examine_program(config: Any) -> Finding:
    from gameagents_sc2.game.installation import program_of

    program = program_of(config)
    if not program.is_file():
        return Finding("StarCraft II", "problem", f"{program} is missing", "Repair or reinstall the game.")
    if not os.access(program, os.X_OK):
        return Finding("StarCraft II", "problem", f"{program} is not executable", f"chmod +x '{program}'")
    return Finding("StarCraft II", "ok", f"build {config.version.build_version} in {config.data_dir}")
