"""Writes files whole or not at all, and JSON that every parser takes."""

import json
import math
import os
import secrets
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from gameagents.errors import InputError, RunError

__all__ = ["user_path", "write_atomically"]

PARTIAL_SUFFIX = ".partial"


def user_path(path: str | os.PathLike[str]) -> Path:
    """A path as a user has typed it, perhaps with `~`."""
    try:
        return Path(path).expanduser()
    except RuntimeError:
        raise InputError(f"{path}: there is no home folder {Path(path).parts[0]}") from None


@contextmanager
def write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RunError(f"cannot write {path}: {error.strerror or error}") from error


@contextmanager
def atomic_file(path: Path) -> Iterator[IO[bytes]]:
    """The file takes the place of any older one only once it is complete and on the disk."""
    # A name of its own, so that two writers of one path do not mix their bytes.
    partial = path.with_name(f".{secrets.token_hex(8)}{PARTIAL_SUFFIX}")
    with write_errors(path), _renamed_when_whole(partial, path) as file:
        yield file


def write_new(paths: Iterable[Path], source: IO[bytes]) -> Path:
    """Copy `source` to the first of `paths` that no file and no other writer has, and give that."""
    for path in paths:
        partial = path.with_name(f".{path.name}{PARTIAL_SUFFIX}")
        with write_errors(path), suppress(FileExistsError), _renamed_when_whole(partial, path) as file:
            # Only now that the name is claimed, as its last holder may have just finished.
            if path.exists():
                raise FileExistsError
            shutil.copyfileobj(source, file)
            return path
    raise RunError("every name for the file is taken")


@contextmanager
def _renamed_when_whole(partial: Path, path: Path) -> Iterator[IO[bytes]]:
    file = partial.open("xb")
    try:
        with file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except BaseException:
        partial.unlink(missing_ok=True)
        raise
    if sys.platform != "win32":
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def write_atomically(path: Path, content: str | bytes) -> None:
    """The file appears whole, or not at all."""
    with atomic_file(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)


def strict_json(value: Any, indent: int | None = None) -> str:
    """JSON has no NaN or infinity, so they become null."""
    return json.dumps(_finite(value), indent=indent, allow_nan=False)


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def check_format(path: Path, found: object, newest: int) -> None:
    if not isinstance(found, int) or found < 1:
        raise InputError(f"{path} has no valid format version")
    if found > newest:
        raise InputError(
            f"{path} has format {found}, and this gameagents reads up to {newest}. Upgrade gameagents."
        )


def require_folder(path: Path) -> None:
    """Refuse an output file that cannot be written, before the work for it starts."""
    if not path.parent.is_dir():
        raise InputError(f"cannot write {path}: the folder {path.parent} does not exist")
    if path.is_dir():
        raise InputError(f"cannot write {path}: it is a folder")
