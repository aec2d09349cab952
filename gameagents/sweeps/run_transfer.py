"""Carries a run folder to a machine that does not share this one's disk, and back."""

from collections.abc import Iterable
from pathlib import Path

from gameagents.files import write_atomically, write_errors
from gameagents.storage.run_folder import RunFolder

Files = dict[str, bytes]
"""Contents by path within the run folder."""


def pack_to_resume(folder: RunFolder) -> Files:
    return _pack(folder, [folder.record_file, folder.metrics_file, *folder.checkpoints()[-1:]])


def pack_all(folder: RunFolder) -> Files:
    return _pack(folder, folder.path.rglob("[!.]*"))


def unpack(files: Files, folder: RunFolder) -> None:
    """In an order that leaves a folder which resumes, wherever the process is killed."""
    paths = {folder.path / name: content for name, content in files.items()}
    # Resuming drops the metrics that are ahead of the checkpoint, and run.json says that the rest is there.
    order = sorted(paths, key=lambda path: (path == folder.record_file, path != folder.metrics_file, path))
    for path in order:
        with write_errors(path):
            path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, paths[path])
    if folder.record_file in paths:
        folder.prune(folder.read_record()["config"]["checkpoint"]["keep_last"])


def _pack(folder: RunFolder, paths: Iterable[Path]) -> Files:
    return {path.relative_to(folder.path).as_posix(): path.read_bytes() for path in paths if path.is_file()}
