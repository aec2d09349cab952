"""The folder of one sweep. docs/sweeps.md describes its files."""

import dataclasses
import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gameagents.config.schema import convert, parameters
from gameagents.errors import InputError, blamed_on
from gameagents.files import strict_json, user_path, write_atomically, write_errors
from gameagents.storage.run_folder import RunFolder, reading_record
from gameagents.sweeps.trials import Trial

FORMAT = 1


@dataclass
class Record:
    game: str
    backend: str | None
    gin: list[str]
    """Every binding, weakest first, with the includes written out."""
    trials: list[Trial]


class SweepFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = user_path(path)
        self.record_file = self.path / "sweep.json"
        self.best_file = self.path / "best.gin"
        self.stop_file = self.path / ".stop"
        self.locked = RunFolder(self.path).locked

    def gin_file(self, trial: int) -> Path:
        return self.path / f"trial-{trial:03d}" / "config.gin"

    def run(self, trial: int, seed: int) -> RunFolder:
        return RunFolder(self.gin_file(trial).with_name(f"seed-{seed}"))

    def prepare_run(self, trial: int, seed: int, gin: str) -> None:
        run = self.run(trial, seed)
        with write_errors(run.path):
            run.path.parent.mkdir(exist_ok=True)
            if run.path.exists() and not run.record_file.exists():  # killed as its first files were written
                shutil.rmtree(run.path)
        write_atomically(self.gin_file(trial), gin)

    def refuse_if_used(self) -> None:
        if self.record_file.exists():
            raise InputError(
                f"{self.path} already holds a sweep. Go on with --resume {shlex.quote(str(self.path))}, "
                "or choose another --out."
            )
        if RunFolder(self.path).record_file.exists():
            raise InputError(f"{self.path} already holds a run. Choose another --out.")
        RunFolder(self.path).refuse_if_used()

    def write(self, record: Record) -> None:
        fields = {"format": FORMAT, **dataclasses.asdict(record)}
        write_atomically(self.record_file, strict_json(fields, 1) + "\n")

    def read(self) -> Record:
        with (
            reading_record(self.record_file, FORMAT, "a sweep's folder") as stored,
            blamed_on(f"{self.record_file} is damaged"),
        ):
            return _typed(Record, {**stored, "trials": [_typed(Trial, trial) for trial in stored["trials"]]})


def _typed(kind: type, stored: dict[str, Any]) -> Any:
    return kind(**{key: convert(stored[key], item.hint) for key, item in parameters(kind).items()})
