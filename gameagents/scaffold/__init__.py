"""Writes a new plugin package from the templates in this folder."""

import keyword
import re
from pathlib import Path
from string import Template

from gameagents.components import Game
from gameagents.config.schema import PARTS
from gameagents.config.sections import SECTIONS
from gameagents.errors import InputError
from gameagents.files import write_errors
from gameagents.registry import Registry

_FILES = {
    "pyproject.toml": "pyproject.toml",
    "README.md": "README.md",
    "init.py": "$package/__init__.py",
    "plugin.py": "$package/plugin.py",
    "game.py": "$package/game.py",
    "model.py": "$package/model.py",
    "config.gin": "$package/configs/$name.gin",
    "tests.py": "tests/test_$word.py",
}


def write_plugin(name: str, folder: Path | None, registry: Registry) -> Path:
    """Write the package into `folder`, or into `folder/name` if that holds other files. Gives its place."""
    if not re.fullmatch(r"[A-Za-z0-9]([A-Za-z0-9_-]{0,48}[A-Za-z0-9])?", name):
        raise InputError(
            f"{name!r} cannot name a plugin. Use up to 50 letters and digits, with - or _ between."
        )
    gin_name = Game(name, dict).gin_name
    word = name.lower().replace("-", "_")
    taken = {*SECTIONS, *PARTS, *registry.models, *registry.learners, *registry.suppliers.values()}
    taken |= {"model", "learner", "include", *(game.gin_name for game in registry.games.values())}
    if {gin_name, word, f"{gin_name}_net"} & taken or keyword.iskeyword(gin_name):
        raise InputError(f"the name {name!r} is taken. Choose another.")
    if folder is None or (folder.is_dir() and any(folder.iterdir())):
        folder = (folder or Path()) / name
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} exists and is not an empty folder. Choose another --dir.")
    values = {"name": name, "word": word, "package": f"gameagents_{word}", "gin_name": gin_name}
    for template, target in _FILES.items():
        text = (Path(__file__).parent / f"{template}.template").read_text(encoding="utf-8")
        path = folder / Template(target).substitute(values)
        with write_errors(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(Template(text).substitute(values), encoding="utf-8")
    return folder
