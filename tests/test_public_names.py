"""The bundled plugins and the manual use nothing that a stranger may not."""

import ast
import importlib
import re
from pathlib import Path

import pytest

import manual

ROOT = Path(__file__).parent.parent
SOURCES = {str(path.relative_to(ROOT)): path.read_text("utf-8") for path in (ROOT / "plugins").rglob("*.py")}
SOURCES |= {page: "\n".join(manual.blocks(page, "python")) for page in manual.PAGES}


def private_names(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names if alias.name.startswith("gameagents."))
        elif isinstance(node, ast.ImportFrom) and re.match(r"gameagents\b", node.module):
            yield from filter(None, (unless_public(node.module, alias.name) for alias in node.names))
        elif isinstance(node, ast.Attribute) and getattr(node.value, "id", None) in ("gameagents", "options"):
            module = "gameagents" if node.value.id == "gameagents" else "gameagents.cli.options"
            if module == "gameagents" or "from gameagents.cli import options" in source:
                yield from filter(None, [unless_public(module, node.attr)])


def unless_public(module, name):
    if f"{module}.{name}" in manual.PUBLIC_MODULES:
        return None
    is_public = module in manual.PUBLIC_MODULES and name in getattr(
        importlib.import_module(module), "__all__", ()
    )
    return None if is_public else f"{module}.{name}"


def test_only_public_names_are_used():
    found = {name: list(private_names(source)) for name, source in SOURCES.items()}
    assert {name: private for name, private in found.items() if private} == {}


@pytest.mark.parametrize(
    "line",
    [
        "from gameagents.envs.batch import take",
        "from gameagents.errors import blamed_on",
        "import gameagents.registry",
        "gameagents._Registry()",
    ],
)
def test_a_private_name_is_noticed(line):
    assert len(list(private_names(line))) == 1
