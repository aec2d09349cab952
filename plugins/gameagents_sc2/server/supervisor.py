"""Runs a program in a process of its own, so that a signal ends it whatever it catches or waits for."""

import contextlib
import os
import signal
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from types import FrameType

import psutil

from gameagents.errors import Interrupted

# How long a program may take to save its work after a signal.
GRACE_SECONDS = 5.0
# `make` and `timeout` pass on a signal that the whole process group got, so one can arrive twice.
_ECHO_SECONDS = 0.5
_POLL_SECONDS = 0.05
_ENDING = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT") if hasattr(signal, name)
]


def supervise(command: Sequence[str], environment: Mapping[str, str]) -> int:
    """Give the program's exit status as a shell would, or raise Interrupted once a signal has ended it."""
    received: list[tuple[int, float]] = []

    def suspend(number: int, frame: FrameType | None) -> None:
        _signal_group(program.pid, signal.SIGSTOP)
        os.kill(os.getpid(), signal.SIGSTOP)
        _signal_group(program.pid, signal.SIGCONT)

    # `nohup` ignores SIGHUP, and that is to hold for the program too.
    previous = {
        number: signal.signal(number, lambda number, _: received.append((number, time.monotonic())))
        for number in _ENDING
        if number == signal.SIGINT or signal.getsignal(number) != signal.SIG_IGN
    }
    try:
        # In its own session the program gets each signal once, from here, and its workers can be found
        # even after their parent has gone.
        program = subprocess.Popen(command, env=environment, start_new_session=True)
        if hasattr(signal, "SIGTSTP"):
            previous[signal.SIGTSTP] = signal.signal(signal.SIGTSTP, suspend)
        while not received:
            with contextlib.suppress(subprocess.TimeoutExpired):
                status = program.wait(_POLL_SECONDS)
                return status if status >= 0 else 128 - status
        number, start = received[0]
        family = _descendants(program.pid)
        _signal_group(program.pid, number)
        while time.monotonic() < start + GRACE_SECONDS and received[-1][1] < start + _ECHO_SECONDS:
            if program.poll() is not None and not any(map(_is_alive, family)):
                break
            time.sleep(_POLL_SECONDS)
        _kill(program.pid, [*family, *(_descendants(program.pid) if program.poll() is None else [])])
        program.kill()
        program.wait()
        raise Interrupted(number, "Interrupted." if number == signal.SIGINT else "Terminated.")
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def end_with(supervisor: int) -> None:
    """In the supervised program: do not outlive a supervisor that was killed outright."""

    def watch() -> None:
        while os.getppid() == supervisor and psutil.pid_exists(supervisor):
            time.sleep(0.5)
        _kill(os.getpid(), _descendants(os.getpid()))
        os._exit(1)

    if os.getppid() == supervisor:
        threading.Thread(target=watch, daemon=True).start()


def _descendants(pid: int) -> list[psutil.Process]:
    try:
        return psutil.Process(pid).children(recursive=True)
    except psutil.NoSuchProcess:
        return []


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def _signal_group(leader: int, number: int) -> None:
    """Windows has no groups, and its console gives Ctrl-C to every process."""
    if hasattr(os, "killpg"):
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(leader, number)


def _kill(leader: int, family: Sequence[psutil.Process]) -> None:
    for process in family:
        with contextlib.suppress(psutil.Error):
            process.kill()
    _signal_group(leader, getattr(signal, "SIGKILL", signal.SIGTERM))
