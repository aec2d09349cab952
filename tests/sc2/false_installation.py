"""A folder that pysc2 takes for StarCraft II. Its program can misbehave on demand."""

import contextlib
import os
import signal
import sys
import threading
from pathlib import Path

import psutil

from gameagents_sc2 import MINI_GAMES
from gameagents_sc2.server.listener import Listener
from sc2.false_replays import ReplayingSession

# What the program is sent, in place of the answer to its third step.
SIGNALS = {"die": signal.SIGKILL, "hang": signal.SIGSTOP, "drop": signal.SIGUSR1}


class FalseInstallation:
    """The simulator runs in this process, as loading it in each launch would take seconds."""

    def __init__(self, folder):
        self.folder = folder
        self.program = folder / "Versions" / "Base75689" / "SC2_x64"
        self.program.parent.mkdir(parents=True)
        game = Path(__file__).with_name("false_game.py")
        self.program.write_text(
            f'#!/bin/sh\necho $$ >> "{folder}/launches"\nexec "{sys.executable}" -IS "{game}" "$@"\n'
        )
        self.program.chmod(0o755)
        (folder / "launches").touch()
        self.maps = folder / "Maps" / "mini_games"
        self.maps.mkdir(parents=True)
        for name in MINI_GAMES:
            (self.maps / f"{name}.SC2Map").write_bytes(b"map")
        self._listeners, self._closed = [], threading.Event()
        self.plan_faults()

    def plan_faults(self, *faults):
        """One for each launch, in order. Later launches behave."""
        served = ("none", *SIGNALS)
        plan = [self._serve(fault) if fault in served else fault for fault in (*faults, "none")]
        (self.folder / "plan").write_text(" ".join(map(str, plan)))

    def launches(self):
        return [int(pid) for pid in (self.folder / "launches").read_text().split()]

    def survivors(self):
        alive = []
        for pid in self.launches():
            with contextlib.suppress(psutil.NoSuchProcess):
                if f"{self.folder}/" in (process := psutil.Process(pid)).cmdline():
                    alive.append(process)
        return alive

    def close(self):
        for process in self.survivors():
            process.kill()
        self._closed.set()
        for listener in self._listeners:
            listener.close()

    def _serve(self, fault):
        installation = self

        class FaultySession(ReplayingSession):
            steps = 0

            def answer(self, request):
                self.steps += request.HasField("step")
                if self.steps == 3 and fault in SIGNALS:
                    os.kill(installation.launches()[-1], SIGNALS[fault])
                    installation._closed.wait()
                return super().answer(request)

        self._listeners.append(Listener(lambda: FaultySession(MINI_GAMES)))
        return self._listeners[-1].port
