"""The folder of one run. docs/runs.md describes its files."""

import itertools
import json
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock

from gameagents.errors import InputError
from gameagents.files import PARTIAL_SUFFIX, check_format, strict_json, user_path, write_atomically
from gameagents.storage.checkpoints import SUFFIX, malformed_as_input_error

FORMAT = 1
_LOCK, _PARTIALS = ".lock", f".*{PARTIAL_SUFFIX}"


class RunFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = user_path(path)
        self.record_file = self.path / "run.json"
        self.config_file = self.path / "config.gin"
        self.metrics_file = self.path / "metrics.jsonl"
        self.events_folder = self.path / "tensorboard"
        self.checkpoint_folder = self.path / "checkpoints"
        self.replay_folder = self.path / "replays"
        self.best_checkpoint = self.checkpoint_folder / f"best{SUFFIX}"

    @classmethod
    def named_after(cls, game: str) -> "RunFolder":
        """Make a new folder under runs/."""
        stem = re.sub(r"[^\w.-]+", "-", game)[:100] + time.strftime("-%Y%m%d-%H%M%S")
        for attempt in itertools.count(1):
            path = Path("runs", stem if attempt == 1 else f"{stem}-{attempt}")
            try:
                path.mkdir(parents=True)
                break
            except FileExistsError:
                if not path.exists():
                    raise InputError("cannot make the folder runs. Choose another with --out.") from None
            except OSError as error:
                complaint = f"cannot make {path}: {error.strerror}"
                raise InputError(f"{complaint}. Choose another with --out.") from None
        return cls(path)

    def refuse_if_used(self) -> None:
        if self.record_file.exists():
            raise InputError(
                f"{self.path} already holds a run. Go on with --resume {self.path}, or choose another --out."
            )
        leftovers = {self.path / _LOCK, *self.path.glob(_PARTIALS)}  # of a run that was killed as it began
        if self.path.exists() and not (self.path.is_dir() and set(self.path.iterdir()) <= leftovers):
            raise InputError(f"{self.path} exists and is not an empty folder. Choose another --out.")

    def refuse_to_start_again(self) -> None:
        """A run without a step checkpoint can only start from 0, which would overwrite what it has."""
        agents = sorted(self.checkpoint_folder.glob(f"*{SUFFIX}"))
        if agents or self.read_metrics():
            hint = f"start a new run with start.agent = '{agents[0]}'" if agents else "start a new run"
            raise InputError(
                f"{self.path} has lost the checkpoints that hold its training state, so it cannot be "
                f"resumed. Put them back, or {hint}."
            )

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The system drops the lock with the process, so a killed run can be resumed."""
        lock = filelock.FileLock(self.path / _LOCK, blocking=False)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except filelock.Timeout:
            raise InputError(f"{self.path} is being written by another process") from None
        except OSError as error:
            raise InputError(f"cannot write to {self.path}: {error.strerror}") from None
        try:
            yield
        finally:
            lock.release()

    def write_record(self, record: dict[str, Any]) -> None:
        write_atomically(self.record_file, strict_json({"format": FORMAT, **record}, indent=2) + "\n")

    def read_record(self) -> dict[str, Any]:
        with reading_record(self.record_file, FORMAT, "a run folder") as record:
            _require(record, game=str, steps=int, seconds=int | float, config=dict)
            _require(record["config"]["run"], game=str)
            return record

    def read_metrics(self) -> list[dict[str, Any]]:
        """Blank lines are left out, as are those that a crash has cut short or filled with NULs."""
        if not self.metrics_file.exists():
            return []
        with malformed_as_input_error(self.metrics_file):
            *lines, last = self.metrics_file.read_text(encoding="utf-8-sig").split("\n")
            lines += [last] if last.endswith("}") else []
            rows = [json.loads(line) for line in lines if line.strip() and "\0" not in line]
            for row in rows:
                _require(row, steps=int, seconds=int | float)
            return rows

    def checkpoint(self, steps: int) -> Path:
        return self.checkpoint_folder / f"step-{steps:012d}{SUFFIX}"

    def stage_checkpoint(self, number: int) -> Path:
        return self.checkpoint_folder / f"stage-{number}{SUFFIX}"

    def checkpoints(self) -> list[Path]:
        """Oldest first."""
        return sorted(self.checkpoint_folder.glob(f"step-{'[0-9]' * 12}{SUFFIX}"))

    def prune(self, keep_last: int) -> None:
        partials = [*self.path.glob(_PARTIALS), *self.checkpoint_folder.glob(_PARTIALS)]
        for path in [*self.checkpoints()[:-keep_last], *partials]:
            path.unlink()


@contextmanager
def reading_record(path: Path, newest_format: int, what: str) -> Iterator[dict[str, Any]]:
    """The JSON file that makes its folder `what` it is. An error in the block counts as damage to it."""
    if not path.is_file():
        reason = f"it has no {path.name}" if path.parent.exists() else "it does not exist"
        raise InputError(f"{path.parent} is not {what}: {reason}")
    with malformed_as_input_error(path):
        record = json.loads(path.read_text(encoding="utf-8-sig"))
        check_format(path, record.pop("format"), newest_format)
        yield record


def _require(fields: dict[str, Any], **kinds: Any) -> None:
    for name, kind in kinds.items():
        if not isinstance(fields[name], kind):
            raise ValueError(f"{name} cannot be {fields[name]!r}")


def find_checkpoint(source: str | Path) -> Path:
    """A run folder's latest checkpoint or its best, the only one in any other folder, or the file."""
    folder = RunFolder(source)
    if folder.path.is_file():
        return folder.path
    if not folder.path.exists():
        raise InputError(
            f"no agent at {source}. Give a run folder, a checkpoint, zoo/NAME, 'random' or 'scripted'."
        )
    if checkpoints := folder.checkpoints():
        return checkpoints[-1]
    if folder.best_checkpoint.is_file():
        return folder.best_checkpoint
    if len(loose := list(folder.path.glob(f"*{SUFFIX}"))) == 1:
        return loose[0]
    raise InputError(f"{source} holds {'several checkpoints; name one' if loose else 'no checkpoint'}")
