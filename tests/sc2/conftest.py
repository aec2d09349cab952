import gzip
from pathlib import Path

import pytest

from sc2.false_installation import FalseInstallation

RECORDINGS = Path(__file__).parents[3] / "shared" / "sc2" / "data" / "protos"


@pytest.fixture(autouse=True)
def no_real_game(monkeypatch, tmp_path):
    """A game that happens to be installed must not change what 'auto' means."""
    monkeypatch.setenv("SC2PATH", str(tmp_path / "no-game"))


@pytest.fixture
def pysc2_launcher(monkeypatch):
    """pysc2 starts the simulator's server, in this process."""
    from gameagents_sc2.compat import parse_flags
    from gameagents_sc2.server import pysc2_launcher

    parse_flags()
    monkeypatch.setattr(pysc2_launcher, "_scenarios", {})
    pysc2_launcher.install()
    return pysc2_launcher


@pytest.fixture
def installation(monkeypatch, tmp_path):
    """pysc2 finds a game to launch as a process, which is the simulator's server."""
    installed = FalseInstallation(tmp_path / "StarCraftII")
    monkeypatch.setenv("SC2PATH", str(installed.folder))
    yield installed
    installed.close()


@pytest.fixture
def recorded():
    """Reads a message that was recorded from the real game."""
    if not RECORDINGS.is_dir():
        pytest.skip(f"the recordings of the real game are not in {RECORDINGS}")

    def read(name, message_type):
        return message_type.FromString(gzip.decompress((RECORDINGS / f"{name}.pb.gz").read_bytes()))

    return read
