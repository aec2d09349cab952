"""Reads single keys from the terminal, and draws over the whole of it."""

import os
import re
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

if sys.platform == "win32":
    import msvcrt
else:
    import select
    import termios
    import tty

_ARROWS = {"A": "up", "B": "down", "C": "right", "D": "left"}
_WINDOWS_ARROWS = {"H": "up", "P": "down", "M": "right", "K": "left"}
_KEY = re.compile(r"\x1b[\[O][\d;]*[A-Za-z~]|.", re.DOTALL)
QUIT = "quit"


class Keys:
    """Also takes keys from a pipe, whose end means quitting."""

    def __init__(self) -> None:
        self._typed: list[str] = []

    def next(self, timeout: float | None) -> str | None:
        """The next key, or None if none comes in time."""
        if not self._typed:
            self._typed = self._read(timeout)
        return self._typed.pop(0) if self._typed else None

    def drop_backlog(self) -> None:
        """A held key repeats faster than a game steps. A pipe's keys are all meant."""
        if sys.stdin.isatty():
            self._typed = [*self._typed, *self._read(0)][-1:]

    def _read(self, timeout: float | None) -> list[str]:
        if sys.platform == "win32":
            deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
            while not msvcrt.kbhit():
                if time.monotonic() >= deadline:
                    return []
                time.sleep(0.01)
            key = msvcrt.getwch()
            return [_WINDOWS_ARROWS.get(msvcrt.getwch(), "") if key in "\0\xe0" else _name(key)]
        if not select.select([sys.stdin], [], [], timeout)[0]:
            return []
        text = os.read(sys.stdin.fileno(), 2**16).decode(errors="replace")
        return [_name(key) for key in _KEY.findall(text)] or [QUIT]


def _name(key: str) -> str:
    if len(key) > 1:
        return _ARROWS.get(key[-1], "")
    return {" ": "space", "q": QUIT, "\x04": QUIT}.get(key.lower(), key.lower())


@contextmanager
def full_screen() -> Iterator[None]:
    """Keys arrive at once and unechoed, and afterwards the terminal shows what it did before."""
    before = None
    if sys.platform != "win32" and sys.stdin.isatty():
        before = termios.tcgetattr(sys.stdin)
        tty.setcbreak(sys.stdin)
    _write("\x1b[?1049h\x1b[?25l")
    try:
        yield
    finally:
        _write("\x1b[?25h\x1b[?1049l")
        if sys.platform != "win32" and before is not None:
            termios.tcsetattr(sys.stdin, termios.TCSAFLUSH, before)


def show(text: str) -> None:
    _write("\x1b[H" + text.replace("\n", "\x1b[K\n") + "\x1b[J")


def _write(text: str) -> None:
    if sys.stdout.isatty():
        print(text, end="", flush=True)
