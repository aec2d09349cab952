"""The failures that are shown to users as one message, without a traceback."""

import difflib
import logging
import re
import shlex
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

__all__ = ["GameCrashed", "InputError", "Interrupted", "RunError", "game_fault", "unknown_name"]

notes = logging.getLogger("gameagents_notes")
"""For what is no warning. A run prints these with its progress."""
notes.setLevel(logging.INFO)
notes.propagate = False


class InputError(ValueError):
    """A wrong file, name or value. The command line exits with status 2."""


class RunError(RuntimeError):
    """A failure at run time. The command line exits with status 1."""


class GameCrashed(RunError):
    """Raised by an environment whose game has died, hung or failed to start.

    The core replaces the environment, a bounded number of times, and drops the unfinished episode.
    """


class Interrupted(KeyboardInterrupt):
    """A run was stopped by a signal."""

    def __init__(self, signal_number: int, message: str) -> None:
        super().__init__(message)
        self.signal_number = signal_number


class BadOutput(RunError):
    """A game has given what its spaces do not allow, or what is not a number."""


def game_fault(what: str, error: BaseException) -> Exception:
    """Name where a game's code raised, and keep its traceback, which may come from another process."""
    if isinstance(error, InputError | RunError):
        return error
    deed = "tried to end the program" if isinstance(error, SystemExit) else "raised an exception"
    return RunError(f"{what} {deed}:\n{''.join(traceback.format_exception(error)).rstrip()}")


@contextmanager
def blamed_on(place: str) -> Iterator[None]:
    """Put a setting, file or line before the message of any `InputError`."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def unknown_name(kind: str, name: str, known: Iterable[str]) -> str:
    """Word the complaint about a misspelt name, with the nearest valid one."""
    by_lower_case = {choice.lower(): choice for choice in sorted(known)}
    message = f"unknown {kind} {name!r}."
    by_ending = [choice for choice in by_lower_case if choice.endswith(f"/{name.lower()}")]
    nearest = by_ending or difflib.get_close_matches(name.lower(), by_lower_case, n=1, cutoff=0.5)
    if nearest:
        return f"{message} Did you mean {by_lower_case[nearest[0]]!r}?"
    if 0 < len(by_lower_case) <= 30:
        return f"{message} Choose from: {', '.join(by_lower_case.values())}."
    return message


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {re.sub('y$', 'ie', noun)}s"


def printable(text: str) -> str:
    """For text from a user or a file, whose control characters could steer the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def command_line(*words: object, **flags: Iterable[object]) -> str:
    """A command to suggest. A flag stands once for each of its values, other than None."""
    pairs = [(f"--{flag}", value) for flag, values in flags.items() for value in values if value is not None]
    return shlex.join(map(str, ["gameagents", *words, *(word for pair in pairs for word in pair)]))
