import ast
import subprocess
import sys
from pathlib import Path

import pytest

import gameagents
from gameagents.registry import Registry

GOOD = """
import click, gymnasium, pathlib
from gameagents import Command, Game, hookimpl

@click.command()
def greet():
    click.echo("hello")

@hookimpl
def gameagents_games():
    return [Game("2fast", lambda: gymnasium.make("CartPole-v1"))]

@hookimpl
def gameagents_commands():
    return [Command("greet", greet)]

@hookimpl
def gameagents_configs():
    return [pathlib.Path(__file__).parent / "supplied"]
"""
HEADER = "from gameagents import *\n"
BROKEN = {
    "import missing_library": "No module named 'missing_library'",
    "raise SystemExit(3)": "SystemExit",
    "def broken(:": "SyntaxError",
    "@hookimpl\ndef gameagents_game(): return []": "Did you mean 'gameagents_games'",
    "def gameagents_games(): return []": "lacks the @gameagents.hookimpl",
    "@hookimpl\ndef gameagents_games(): return 1 / 0": "ZeroDivisionError",
    "@hookimpl\ndef gameagents_games(): return ['chess']": "must give Games",
    "@hookimpl\ndef gameagents_models(): return Model('new', id), Model('mlp', id)": "by plugin 'builtin'",
}


@pytest.fixture
def install(tmp_path, monkeypatch):
    site = tmp_path / "site"

    def write(name, source):
        metadata = site / f"{name}-1.dist-info"
        metadata.mkdir(parents=True)
        (metadata / "METADATA").write_text(f"Name: {name}\nVersion: 1\n")
        (metadata / "entry_points.txt").write_text(f"[gameagents]\n{name} = {name}\n")
        (site / f"{name}.py").write_text(source)
        monkeypatch.syspath_prepend(site)
        return site

    yield write
    for module in site.glob("*.py"):
        sys.modules.pop(module.stem, None)


def test_an_installed_plugin_supplies_games_commands_and_configs(install, cli):
    supplied = install("good", GOOD) / "supplied"
    supplied.mkdir()
    (supplied / "fast.gin").write_text("run.game = '2fast'\nrun.steps = 100\n")
    assert cli("greet").out == "hello\n"
    assert cli("run", "--gin", "configs/fast.gin", "--out", "run").status == 0
    assert cli("eval", "run", "--episodes", 2, "--json").json["game"] == "2fast"


@pytest.mark.parametrize("source", BROKEN)
def test_a_broken_plugin_is_reported_and_the_others_work(install, cli, source):
    install("aaa_broken", HEADER + source)
    install("good", GOOD)
    result = cli("list", "--json")
    assert "aaa_broken" in result.err and BROKEN[source] in result.err
    assert {"2fast", "sc2/MoveToBeacon"} <= {game["name"] for game in result.json["games"]}
    assert "new" not in {model["name"] for model in result.json["models"]}


def test_doctor_fails_on_a_broken_plugin_and_its_remedy_works(install, cli, monkeypatch):
    install("broken", "import missing_library")
    result = cli("doctor")
    assert result.status == 1 and "GAMEAGENTS_DISABLE=broken" in result.out
    monkeypatch.setenv("GAMEAGENTS_DISABLE", "broken")
    assert cli("doctor").status == 0


@pytest.mark.parametrize("source", [*BROKEN, "nothing = 1"])
def test_a_broken_plugin_file_is_wrong_input(cli, source):
    Path("mine.py").write_text(HEADER + source)
    result = cli("list", "--plugin", "mine.py")
    assert result.status == 2 and BROKEN.get(source, "none of the hooks") in result.err


def test_registries_do_not_share_plugin_files(workdir):
    Path("mine.py").write_text(GOOD)
    assert Registry(["mine.py"]).game("2fast").gin_name == "game2fast"
    assert "2fast" not in Registry().games


def test_help_and_list_import_neither_torch_nor_numba():
    code = """
import sys
from gameagents.cli.main import main
from gameagents.registry import Registry
for words in [["--help"], ["list"], *([name, "--help"] for name in Registry().commands)]:
    sys.argv[1:] = words
    try:
        main()
    except SystemExit as end:
        assert end.code == 0 and not {"torch", "numba"} & set(sys.modules), words
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "Train an agent" in result.stdout


def test_the_core_imports_no_plugin():
    imported = set()
    for path in Path(gameagents.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                imported |= {getattr(node, "module", None) or alias.name for alias in node.names}
    assert "torch" in imported
    assert not [name for name in imported if name.startswith(("gameagents_", "pysc2", "pycolab"))]
