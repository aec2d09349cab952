"""The folder of one sweep. docs/sweeps.md describes its files."""

import dataclasses
import json
import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gameagents.config.schema import convert, parameters
from gameagents.errors import InputError, blamed_on
from gameagents.files import check_format, strict_json, user_path, write_atomically, write_errors
from gameagents.storage.checkpoints import malformed_as_input_error
from gameagents.storage.run_folder import RunFolder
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
        if not self.record_file.is_file():
            reason = "it has no sweep.json" if self.path.exists() else "it does not exist"
            raise InputError(f"{self.path} is not a sweep's folder: {reason}")
        with malformed_as_input_error(self.record_file):
            stored = json.loads(self.record_file.read_text(encoding="utf-8-sig"))
            check_format(self.record_file, stored["format"], FORMAT)
            with blamed_on(f"{self.record_file} is damaged"):
                trials = [_typed(Trial, trial) for trial in stored["trials"]]
                return _typed(Record, {**stored, "trials": trials})


def _typed(kind: type, stored: dict[str, Any]) -> Any:
    return kind(**{key: convert(stored[key], item.hint) for key, item in parameters(kind).items()})
