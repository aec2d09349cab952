"""Each fault is planted in the game that `plugin new` writes."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from gameagents.testing import check_game, examine_game

HOOK = """
import gameagents

@gameagents.hookimpl
def gameagents_games():
    return [gameagents.Game("gems", Gems)]
"""
MASK = '"action_mask": self._legal_moves()'
FAULTS = {
    "outside its space": ('"board": self.board.copy(), "action', '"board": self.board * 2, "action'),
    "is float64": ('"board": self.board.copy(), "action', '"board": self.board * 1.0, "action'),
    "reuses its buffer": ('"board": self.board.copy(), "action', '"board": self.board, "action'),
    "allows nothing": (MASK, f"{MASK} * np.int8(self.moves_left != 9)"),
    "forbids a move that the game accepts": (MASK, f"{MASK}[::-1]"),
    "allows a move that the game ignores": (MASK, f"{MASK} | np.int8([1, 0, 0, 0])"),
    "raised AssertionError": ("        reward = 0.0\n", "        reward = 0.0\n        assert action != 3\n"),
    "another episode in a new": ("self.np_random.choice", "np.random.choice"),
    "the same seed and actions give another episode": (
        "self.moves_left = self.moves\n",
        "self.moves_left = self.moves = self.moves + 1\n",
    ),
    "ignores its seed": ("super().reset(seed=seed)", "self.np_random = np.random.default_rng(0)"),
    "goes another way": (
        'self.board, self.moves_left = state["board"].copy(), state["moves_left"]',
        'self.board = state["board"].copy()',
    ),
    "changed as the game went on": ('{"board": self.board.copy(), "moves', '{"board": self.board, "moves'),
    "cannot hold a set": ('"moves_left": self.moves_left}', '"moves_left": self.moves_left, "seen": set()}'),
    "the reward is None": (
        "        reward = 0.0\n        if",
        "        reward = None\n        if self.moves_left != 3 and",
    ),
    "five values": ("self.moves_left == 0, {}", "{}"),
}


@pytest.fixture
def source(cli):
    assert cli("plugin", "new", "gems").status == 0
    return Path("gems/gameagents_gems/game.py").read_text() + HOOK


def test_the_sound_game_has_no_finding(source):
    Path("sound.py").write_text(source)
    assert {finding.status for finding in examine_game("gems", plugins=["sound.py"])} == {"ok"}


@pytest.mark.parametrize("complaint", FAULTS)
def test_a_planted_fault_is_found_with_its_remedy(source, cli, complaint):
    assert FAULTS[complaint][0] in source
    Path("faulty.py").write_text(source.replace(*FAULTS[complaint]))
    result = cli("plugin", "check", "gems", "--plugin", "faulty.py")
    lines = result.out.splitlines()
    [place, *_] = [
        index for index, line in enumerate(lines) if line.startswith("problem") and complaint in line
    ]
    assert result.status == 1 and lines[place + 1].startswith("    ")


def test_the_check_fails_a_pytest_test(source):
    Path("faulty.py").write_text(source.replace(*FAULTS["reuses its buffer"]))
    with pytest.raises(AssertionError, match="Return a copy"):
        check_game("gems", plugins=["faulty.py"])


@pytest.mark.parametrize("name", ["../up", "a b", "sc2", "ppo", "run", "2048", "class", ""])
def test_unfit_names_are_refused(cli, workdir, name):
    assert cli("plugin", "new", name).status == 2 and not list(workdir.iterdir())


def test_an_existing_plugin_is_not_overwritten(source, cli):
    assert cli("plugin", "new", "gems").status == 2


def test_a_new_plugin_installs_passes_its_own_tests_and_trains(cli, workdir, spawn):
    assert cli("plugin", "new", "3-Gems", "--dir", "project").status == 0
    install = [
        "pip",
        "install",
        "--no-deps",
        "--no-build-isolation",
        "--no-index",
        "--target",
        "site",
        "./project",
    ]
    environment = {**os.environ, "PYTHONPATH": str(workdir / "site"), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    Path("make.py").write_text(
        "import gameagents_3_gems, gymnasium\ngymnasium.make('gameagents_3_gems/3-Gems-v0')"
    )
    for command in (install, ["make"], ["pytest", "project/tests"]):
        done = subprocess.run(
            [sys.executable, "-m", *command], env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
    assert "2 passed" in done.stdout
    out, err = spawn("run", "--gin", "configs/3-Gems.gin", "--steps", 100, env=environment).communicate()
    assert "3-Gems: 512 steps" in out, err
