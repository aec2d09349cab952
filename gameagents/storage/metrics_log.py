"""Writes a run's metrics as JSON Lines and as TensorBoard events."""

import time
from collections.abc import Mapping
from contextlib import ExitStack

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.summary.writer.record_writer import RecordWriter

from gameagents.files import strict_json, write_atomically, write_errors
from gameagents.storage.run_folder import RunFolder


class MetricsLog:
    def __init__(self, folder: RunFolder, steps: int) -> None:
        """Go on from `steps`. What a killed run logged after its last checkpoint is dropped."""
        self._folder = folder
        kept = (f"{strict_json(line)}\n" for line in folder.read_metrics() if line["steps"] <= steps)
        write_atomically(folder.metrics_file, "".join(kept))
        with write_errors(folder.metrics_file), ExitStack() as files:
            self._lines = files.enter_context(folder.metrics_file.open("ab", buffering=0))
            folder.events_folder.mkdir(exist_ok=True)
            events = folder.events_folder / f"events.out.tfevents.{time.time_ns()}"
            self._events = RecordWriter(files.enter_context(events.open("xb", buffering=0)))
            self._write_event(Event(file_version="brain.Event:2"))
            # TensorBoard forgets the events from this step on that came before this mark.
            self._write_event(Event(step=steps + 1, session_log=SessionLog(status=SessionLog.START)))
            self._files = files.pop_all()

    def write(self, steps: int, metrics: Mapping[str, float | None]) -> None:
        event = Event(step=steps)
        for name, value in metrics.items():
            if value is not None:
                event.summary.value.add(tag=name, simple_value=value)
        with write_errors(self._folder.metrics_file):
            self._lines.write(f"{strict_json({'steps': steps, **metrics})}\n".encode())
            self._write_event(event)

    def close(self) -> None:
        self._files.close()

    def _write_event(self, event: Event) -> None:
        event.wall_time = time.time()
        self._events.write(event.SerializeToString())
