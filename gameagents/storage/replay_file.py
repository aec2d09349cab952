"""The `.replay` file: one episode, as a ZIP archive of JSON and safetensors. See docs/formats.md."""

import itertools
import json
import math
import os
import struct
import tempfile
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import safetensors.numpy

from gameagents.envs.batch import joined, take
from gameagents.envs.interface import Arrays, Interface
from gameagents.envs.seats import ACTING, interface_from_json
from gameagents.errors import InputError, RunError
from gameagents.files import check_format, user_path, write_errors, write_new
from gameagents.specs import Categorical, Point

FORMAT = 2
"""Format 2 adds seats. Only a team's replays need it, and the others are written as format 1."""
SUFFIX = ".replay"
MAX_FILE_BYTES = 2**30
MAX_UNPACKED_BYTES = 2**34
MAX_MEMBER_BYTES = 2**26
MAX_MEMBERS = 20_000
MAX_STEPS = 1_000_000
_CHUNK_BYTES = 2**21
_CHUNK_STEPS = 256
_END_RECORD = struct.Struct("<4s6xHI6x")  # ZIP's last 22 bytes: signature, members, size of the directory

Ending = Literal["terminated", "truncated", "stopped"]


@dataclass(frozen=True, kw_only=True)
class Header:
    game: str
    game_version: str
    backend: str | None
    config: dict[str, dict[str, Any]]
    """The sections that decide the course of the game."""
    seed: int | None
    player: dict[str, Any]
    opponent: str | None = None
    steps: int = 0
    score: float = 0.0
    ending: Ending = "stopped"


class Steps(NamedTuple):
    """Consecutive steps. Row t holds what was seen, what was done then, and the reward for that."""

    observation: Arrays
    actions: Arrays
    """By head. `Interface.actions` gives them in the game's own terms."""
    reward: np.ndarray
    skipped: np.ndarray
    """The action is a stand-in for one that these heads cannot express."""
    opinion: Arrays
    """If the player had any: "value", and the chances that it gave each choice, by head."""
    calls: Arrays = {}  # noqa: RUF012 - never changed in place
    """With helper actions: the ordinary call that the game made of each action."""
    roles: Arrays = {}  # noqa: RUF012 - never changed in place
    """Which part of the player chose, such as its "skill", as whole numbers."""

    def rows(self, rows: Any) -> "Steps":
        return Steps(*(take(part, rows) if isinstance(part, dict) else part[rows] for part in self))  # type: ignore[arg-type]

    @classmethod
    def joined(cls, pieces: list["Steps"]) -> "Steps":
        return cls(*map(joined, zip(*pieces, strict=True)))


@dataclass
class ReplayWriter:
    """Writes to a nameless file, which a kill cannot leave behind. `finish` gives it a name."""

    paths: Iterable[Path]
    """In one folder. The first that is free at the end becomes `path`."""
    header: Header
    interface: Interface
    _pending: list[Steps] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.path = next(paths := iter(self.paths))
        self._paths = itertools.chain([self.path], paths)
        with write_errors(self.path):
            self._file = tempfile.TemporaryFile(dir=self.path.parent)  # noqa: SIM115 - closed by `abandon`
        self._archive = zipfile.ZipFile(self._file, "w")
        step_bytes = sum(np.prod(shape) * dtype.itemsize for shape, dtype in self.interface.layout.values())
        self._chunk_steps = min(_CHUNK_STEPS, max(1, _CHUNK_BYTES // step_bytes))
        self._steps, self._score = 0, 0.0
        self._signals: dict[str, dict[int, float]] = defaultdict(dict)

    def add(self, step: Steps, signals: Arrays | None = None) -> None:
        """Add one step."""
        for name, values in (signals or {}).items():
            self._signals[name][self._steps] = values[0]
        self._pending.append(step)
        self._steps += 1
        self._score += float(step.reward[0])
        if len(self._pending) >= self._chunk_steps:
            self._flush()

    def finish(
        self, final_observation: Arrays, ending: Ending, opponent_actions: Arrays | None = None
    ) -> None:
        self._flush()
        self._write_arrays("final.safetensors", _prefixed("observation", final_observation))
        if opponent_actions:
            moves = self.interface.seat.own_terms(opponent_actions)
            self._write_arrays("opponent.safetensors", _prefixed("action", moves))
        if self._signals:
            steps = range(self._steps)
            signals = {name: np.array([at.get(t, 0.0) for t in steps]) for name, at in self._signals.items()}
            self._write_arrays("signals.safetensors", signals)
        header = replace(self.header, steps=self._steps, score=self._score, ending=ending)
        fields = {
            "format": FORMAT if ACTING in final_observation else 1,
            **asdict(header),
            "interface": self.interface.to_json(),
        }
        self._write("header.json", json.dumps(fields).encode())
        with write_errors(self.path):
            self._archive.close()
            self._file.seek(0)
        self.path = write_new(self._paths, self._file)
        self._file.close()

    def abandon(self) -> None:
        """Drop what was written, unless it was finished. That cannot fail, even on a full disk."""
        with suppress(OSError), closing(self._file):
            self._archive.close()

    def _flush(self) -> None:
        if self._pending:
            steps, self._pending = Steps.joined(self._pending), []
            arrays = _prefixed("observation", steps.observation) | _prefixed("opinion", steps.opinion)
            arrays |= _prefixed("action", self.interface.own_terms(steps.actions))
            arrays |= _prefixed("call", steps.calls) | _prefixed("role", steps.roles)
            name = f"steps/{len(self._archive.filelist):05d}.safetensors"
            arrays |= {"reward": steps.reward.astype(float), "skipped": steps.skipped}
            self._write_arrays(name, arrays)

    def _write_arrays(self, name: str, arrays: Arrays) -> None:
        self._write(name, safetensors.numpy.save({k: np.ascontiguousarray(v) for k, v in arrays.items()}))

    def _write(self, name: str, content: bytes) -> None:
        with write_errors(self.path):
            # A ZipInfo has no date, so the same episode gives the same file.
            self._archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
        if excess := _excess(self._archive.filelist, self._steps):
            raise RunError(
                f"cannot record {self.path}: {excess}. Shorten the episodes with env.max_episode_steps."
            )


class Replay:
    """Opening reads only the header. Iterating gives the `Steps`, a piece at a time."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        with self._open() as archive:
            fields = json.loads(_read(archive, "header.json"))
            self.format = fields.pop("format")
            check_format(self.path, self.format, FORMAT)
            self.interface = interface_from_json(fields.pop("interface"))
            self.header = _checked_header(fields)
            if excess := _excess(archive.filelist, self.header.steps):
                raise InputError(f"{self.path} is too large: {excess}")

    def __iter__(self) -> Iterator[Steps]:
        count, score = 0, 0.0
        with self._open() as archive:
            for name in sorted(name for name in archive.namelist() if name.startswith("steps/")):
                arrays = safetensors.numpy.load(_read(archive, name))
                reward, rows = arrays["reward"], len(arrays["reward"])
                count += rows
                if any(len(array) != rows for array in arrays.values()) or reward.ndim != 1 or not rows:
                    raise ValueError(f"the arrays of {name} differ in length")
                if count > self.header.steps or not np.isfinite(reward).all():
                    raise ValueError(f"{name} has steps or rewards that cannot be")
                score += float(reward.sum())
                observation, actions = self._observation(arrays), _actions(arrays, self.interface)
                notes = _without("opinion", arrays), _without("call", arrays), _roles(arrays)
                yield Steps(observation, actions, reward, arrays["skipped"].astype(bool), *notes)
            if count != self.header.steps:
                raise ValueError(f"it holds {count} of its {self.header.steps} steps")
            if not math.isclose(score, self.header.score, rel_tol=1e-6, abs_tol=1e-6):
                raise ValueError(
                    f"its header gives a score of {self.header.score:g}, but its rewards add up to {score:g}"
                )

    def final_observation(self) -> Arrays:
        with self._open() as archive:
            return self._observation(safetensors.numpy.load(_read(archive, "final.safetensors")))

    def signals(self) -> Arrays:
        """By name, with one number for each step."""
        with self._open() as archive:
            if "signals.safetensors" not in archive.namelist():
                return {}
            signals = safetensors.numpy.load(_read(archive, "signals.safetensors"))
            return {name: values.reshape(self.header.steps) for name, values in sorted(signals.items())}

    def opponent_actions(self) -> Arrays:
        with self._open() as archive:
            if "opponent.safetensors" not in archive.namelist():
                return {}
            return _actions(
                safetensors.numpy.load(_read(archive, "opponent.safetensors")), self.interface.seat
            )

    def _observation(self, arrays: Arrays) -> Arrays:
        observation = _without("observation", arrays)
        layout = {key: (array.shape[1:], array.dtype) for key, array in observation.items()}
        if layout != self.interface.layout:
            raise ValueError("its observations do not fit its spaces")
        return observation

    @contextmanager
    def _open(self) -> Iterator[zipfile.ZipFile]:
        try:
            with self.path.open("rb") as file:
                start, size = file.read(2), file.seek(0, os.SEEK_END)
                if size > MAX_FILE_BYTES:
                    raise InputError(f"{self.path} is too large: a replay may have {MAX_FILE_BYTES:,} bytes")
                if start != b"PK":
                    raise InputError(f"{self.path} is {'not a replay' if size else 'empty'}")
                file.seek(max(0, size - _END_RECORD.size))
                signature, members, directory_bytes = _END_RECORD.unpack(file.read().ljust(_END_RECORD.size))
                if signature != b"PK\5\6":
                    raise InputError(f"{self.path} is cut off")
                if members > MAX_MEMBERS or directory_bytes > 200 * MAX_MEMBERS:
                    raise InputError(f"{self.path} is too large: a replay may have {MAX_MEMBERS:,} members")
                with zipfile.ZipFile(file) as archive:
                    yield archive
        except InputError:
            raise
        except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
            raise InputError(f"cannot read {self.path}: {error.strerror}") from None
        except _DAMAGE as error:
            raise InputError(f"{self.path} is corrupt: {type(error).__name__}: {error}") from None


_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, safetensors.SafetensorError, struct.error, OSError, EOFError),
    *(ValueError, LookupError, TypeError, AttributeError, AssertionError, RuntimeError),
)


def find_replays(paths: Iterable[str | os.PathLike[str]], suffixes: Iterable[str] = (SUFFIX,)) -> list[Path]:
    """The files named, and the replays in and below the folders named, each once."""
    endings = {suffix.lower() for suffix in suffixes}
    found: dict[Path, Path] = {}
    for path in map(Path, [paths] if isinstance(paths, str | os.PathLike) else paths):
        path = user_path(path)
        if not path.exists():
            raise InputError(f"{path} does not exist")
        files = (
            [path] if path.is_file() else sorted(f for f in _files_in(path) if f.suffix.lower() in endings)
        )
        if not files:
            raise InputError(f"{path} holds no {SUFFIX} file")
        found |= {file.resolve(): file for file in files}
    if not found:
        raise InputError("no replay was given")
    return list(found.values())


def _files_in(folder: Path) -> Iterator[Path]:
    """Hidden files are unfinished replays, or the ._ files that macOS leaves on shared drives."""

    def refuse(error: OSError) -> None:
        raise InputError(f"cannot read {error.filename}: {error.strerror}")

    for parent, _, names in os.walk(folder, onerror=refuse):
        yield from (Path(parent, name) for name in names if not name.startswith("."))


def _excess(members: list[zipfile.ZipInfo], steps: int) -> str | None:
    for amount, limit, what in [
        (steps, MAX_STEPS, "steps"),
        (len(members), MAX_MEMBERS, "members"),
        (sum(member.compress_size + 200 for member in members), MAX_FILE_BYTES, "bytes"),
        (sum(member.file_size for member in members), MAX_UNPACKED_BYTES, "bytes when unpacked"),
        (max(member.file_size for member in members), MAX_MEMBER_BYTES, "bytes in one member"),
    ]:
        if amount > limit:
            return f"a replay may have {limit:,} {what}"
    return None


def _read(archive: zipfile.ZipFile, name: str) -> bytes:
    member = archive.getinfo(name)
    if member.file_size > MAX_MEMBER_BYTES:
        raise InputError(f"{archive.filename} is too large: {_excess([member], 0)}")
    if member.compress_type not in (zipfile.ZIP_DEFLATED, zipfile.ZIP_STORED):
        raise ValueError(f"{name} is not deflated")
    with archive.open(member) as file:
        return file.read(member.file_size + 1)  # so that a member that lies about its size is not inflated


def _checked_header(fields: dict[str, Any]) -> Header:
    header = Header(**fields)
    kinds: dict[str, Any] = {"game": str, "config": dict, "player": dict, "steps": int}
    kinds |= {"score": int | float, "seed": int | None}
    if wrong := [name for name, kind in kinds.items() if not isinstance(getattr(header, name), kind)]:
        raise ValueError(f"{wrong[0]} in its header has the wrong type")
    if header.steps < 1 or not 0 <= (header.seed or 0) < 2**63:
        raise ValueError("its header has no steps, or an impossible seed")
    return header


def _actions(arrays: Arrays, interface: Interface) -> Arrays:
    actions = interface.from_own_terms(_without("action", arrays))
    for name, head in interface.action.heads.items():
        array = actions[name]
        if isinstance(head, Categorical | Point):
            fits = bool(((array >= 0) & (array < head.size)).all())
        else:
            fits = array.shape[-1] == head.size and bool(np.isfinite(array).all())
        if not fits:
            raise ValueError(f"an action of head {name!r} is outside its space")
    return actions


def _roles(arrays: Arrays) -> Arrays:
    roles = _without("role", arrays)
    if any(array.ndim != 1 or array.dtype.kind not in "iu" for array in roles.values()):
        raise ValueError("a role is not one whole number a step")
    return roles


def _prefixed(prefix: str, arrays: Arrays) -> Arrays:
    return {f"{prefix}/{key}": array for key, array in arrays.items()}


def _without(prefix: str, arrays: Arrays) -> Arrays:
    return {key.partition("/")[2]: array for key, array in arrays.items() if key.startswith(f"{prefix}/")}
