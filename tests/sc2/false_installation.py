"""A folder that pysc2 takes for StarCraft II. Its program is this file, which can misbehave on demand."""

import contextlib
import os
import socket
import sys
import threading
from pathlib import Path

import psutil

from gameagents_sc2 import MINI_GAMES


class FalseInstallation:
    def __init__(self, folder):
        self.folder = folder
        self.program = folder / "Versions" / "Base75689" / "SC2_x64"
        self.program.parent.mkdir(parents=True)
        self.program.write_text(
            f'#!/bin/sh\necho $$ >> "{folder}/launches"\nexec "{sys.executable}" "{__file__}" "$@"\n'
        )
        self.program.chmod(0o755)
        (folder / "launches").touch()
        self.maps = folder / "Maps" / "mini_games"
        self.maps.mkdir(parents=True)
        for name in MINI_GAMES:
            (self.maps / f"{name}.SC2Map").write_bytes(b"map")
        self.plan_faults()

    def plan_faults(self, *faults):
        """One for each launch, in order. Later launches behave."""
        (self.folder / "faults").write_text(" ".join(faults))

    def launches(self):
        return [int(pid) for pid in (self.folder / "launches").read_text().split()]

    def survivors(self):
        alive = []
        for pid in self.launches():
            with contextlib.suppress(psutil.NoSuchProcess):
                if f"{self.folder}/" in (process := psutil.Process(pid)).cmdline():
                    alive.append(process)
        return alive


def main():
    folder, port = (sys.argv[sys.argv.index(flag) + 1] for flag in ("-dataDir", "-port"))
    launch = Path(folder, "launches").read_text().split().index(str(os.getpid()))
    fault = dict(enumerate(Path(folder, "faults").read_text().split())).get(launch)
    print("The game chatters on standard output.", flush=True)
    if fault == "exit_at_start":
        sys.exit(1)
    if fault == "never_listen":
        threading.Event().wait()

    sys.path[0] = str(Path(__file__).parents[1])
    from gameagents_sc2.server.listener import Listener
    from sc2.false_replays import ReplayingSession

    class FaultySession(ReplayingSession):
        steps = 0

        def answer(self, request):
            self.steps += request.HasField("step")
            if self.steps == 3 and fault == "die":
                os._exit(1)
            if self.steps == 3 and fault == "hang":
                threading.Event().wait()
            if self.steps == 3 and fault == "drop":
                for connection in psutil.Process().net_connections():
                    if connection.raddr:
                        socket.socket(fileno=os.dup(connection.fd)).shutdown(socket.SHUT_RDWR)
            return super().answer(request)

    Listener(lambda: FaultySession(MINI_GAMES), int(port))
    threading.Event().wait()


if __name__ == "__main__":
    main()
