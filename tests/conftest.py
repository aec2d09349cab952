import functools
import gc
import importlib.metadata
import json
import logging
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import psutil
import pytest
from hypothesis import settings

import gameagents
import toy_games
from gameagents.cli.main import main

# Tests run side by side, and the networks in them are tiny.
os.environ["OMP_NUM_THREADS"] = "1"
# With torch and numba loaded, each full collection has a million objects to visit.
gc.set_threshold(20_000)
settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture(autouse=True)
def hidden_gpu(monkeypatch):
    """Results must repeat bit for bit, which they do only on the CPU."""
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)


@pytest.fixture(autouse=True, scope="session")
def remembered_entry_points():
    """Each registry would read every package's metadata. A test that adds a package changes the path."""
    find = importlib.metadata.entry_points
    remembered = functools.cache(lambda path, **selection: find(**selection))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            importlib.metadata, "entry_points", lambda **given: remembered(tuple(sys.path), **given)
        )
        yield


@pytest.fixture(autouse=True)
def unsynced_files(monkeypatch):
    """Waiting for the disk guards only against a loss of power."""
    monkeypatch.setattr(os, "fsync", lambda file: None)


@pytest.fixture
def workdir(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def cli(workdir, capfd, monkeypatch, brief_calibration):
    """Runs the command line in this process, which saves importing torch each time."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["gameagents", *map(str, arguments)])
        logger, on_terminate = logging.getLogger("gameagents"), signal.getsignal(signal.SIGTERM)
        capfd.readouterr()
        try:
            with pytest.raises(SystemExit) as exit:
                main()
        finally:
            logger.handlers, logger.propagate = [], True
            signal.signal(signal.SIGTERM, on_terminate)
        return Result(exit.value.code, *capfd.readouterr())

    return run


@pytest.fixture
def spawn(workdir):
    """Starts the command line as a process of its own."""
    started = []

    def start(*arguments, **options):
        command = [sys.executable, "-m", "gameagents", *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        started.append(psutil.Popen(command, **{**pipes, **options}, start_new_session=True))
        return started[-1]

    yield start
    for process in started:
        if process.poll() is None:
            process.kill()
            process.communicate()


@pytest.fixture
def wait_for():
    def wait(condition, seconds=300):
        deadline = time.monotonic() + seconds
        while not condition():
            assert time.monotonic() < deadline, "waited in vain"
            time.sleep(0.02)

    return wait


@pytest.fixture
def toys():
    return ["--plugin", toy_games.__file__]


@pytest.fixture
def brief_calibration(monkeypatch):
    """Most runs here are far shorter than the random play that would come before them."""
    monkeypatch.setattr("gameagents.training.calibration._STEPS", 64)


@pytest.fixture
def train(workdir, brief_calibration):
    """Trains on two environments. A run of up to 256 steps starts from the settings in brief.gin."""

    def run(game, settings=None, **arguments):
        arguments = {"steps": 64, "num_envs": 2, "progress": False, "plugins": [toy_games]} | arguments
        if arguments["steps"] is not None and arguments["steps"] <= 256:
            arguments.setdefault("gin", Path(__file__).with_name("brief.gin"))
        return gameagents.train(game, settings=settings, **arguments)

    return run


@pytest.fixture
def session(brief_calibration):
    """Opens a training session, for tests that drive a learner themselves."""
    from contextlib import ExitStack

    from gameagents.config.job import configure
    from gameagents.registry import Registry
    from gameagents.training.session import open_session

    with ExitStack() as sessions:
        yield lambda game, settings=None, plugins=(toy_games,), **flags: sessions.enter_context(
            open_session(configure(Registry(plugins), settings=settings, game=game, **flags))
        )
