"""Opens an .SC2Replay, trusting none of the sizes in it."""

import bz2
import contextlib
import importlib.util
import io
import struct
import zlib
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

import mpyq
import s2protocol
from s2protocol.decoders import CorruptedError, TruncatedError

from gameagents.errors import InputError

MAX_FILE_BYTES = 16 * 2**20
MAX_EVENT_BYTES = 16 * 2**20
_MAX_RECORD_BYTES = 2**16
_MAX_TABLE_ENTRIES = 1024
_MAGIC = b"MPQ\x1b"
_UNPACKERS: dict[bytes, Callable[[], Any]] = {b"\x02": zlib.decompressobj, b"\x10": bz2.BZ2Decompressor}
# A number goes on while its bytes have the high bit, and s2protocol takes quadratic time to read one.
_HIGH_BITS = bytes(byte >> 7 for byte in range(256))
_ENDLESS_NUMBER = b"\x01" * 256
# mpyq and s2protocol check little, so damage surfaces as any of these.
_DAMAGE = (
    *(CorruptedError, TruncatedError, struct.error, zlib.error, OSError, RecursionError),
    *(ValueError, TypeError, LookupError, AttributeError, OverflowError),
)


@contextlib.contextmanager
def damage_as_input_error(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except _DAMAGE as error:
        raise InputError(f"{path} is corrupt: its contents cannot be decoded") from error


class _Tables(mpyq.MPQArchive):
    def read_table(self, table_type: str) -> Any:
        if self.header["offset"] + self.header["archive_size"] > len(self.file.getvalue()):
            raise EOFError
        if self.header[f"{table_type}_table_entries"] > _MAX_TABLE_ENTRIES:
            raise ValueError(f"the {table_type} table is too long")
        return super().read_table(table_type)


class Archive:
    """Use it within `damage_as_input_error`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.data = _read_file(path)
        try:
            self._tables = _Tables(io.BytesIO(self.data), listfile=False)
        except (EOFError, struct.error):
            raise InputError(f"{path} is cut off: it ends after {len(self.data):,} bytes") from None
        header = self._tables.header["user_data_header"]["content"]
        self._check_size("header", len(header), _MAX_RECORD_BYTES)
        self.header = _protocol(max(_protocol_files())).decode_replay_header(header)
        # s2protocol lacks some builds, most of which left the format as it was.
        build = self.header["m_version"]["m_baseBuild"]
        self._protocol = _protocol(max(known for known in _protocol_files() if known <= build))

    def details(self) -> dict[str, Any]:
        # Anonymised replays have only the backup.
        name = (
            "replay.details"
            if self._tables.get_hash_table_entry("replay.details")
            else "replay.details.backup"
        )
        return dict(self._protocol.decode_replay_details(self._member(name, _MAX_RECORD_BYTES)))

    def game_events(self) -> Iterator[dict[str, Any]]:
        return iter(self._protocol.decode_replay_game_events(self._member("replay.game.events")))

    def tracker_events(self) -> Iterator[dict[str, Any]]:
        content = self._member("replay.tracker.events")
        if _ENDLESS_NUMBER in content.translate(_HIGH_BITS):
            raise ValueError("a number does not end")
        return iter(self._protocol.decode_replay_tracker_events(content))

    def check_events(self) -> None:
        """Unpacking tests the checksums, in a fraction of the time that decoding takes."""
        for name in ("replay.game.events", "replay.tracker.events"):
            self._member(name)

    def _member(self, name: str, limit: int = MAX_EVENT_BYTES) -> bytes:
        """Empty if it is absent. mpyq's own `read_file` would unpack without limit."""
        if (entry := self._tables.get_hash_table_entry(name)) is None:
            return b""
        block = self._tables.block_table[entry.block_table_index]
        self._check_size(name, block.size, limit)
        start = self._tables.header["offset"] + block.offset
        content = self.data[start : start + block.archived_size]
        if block.archived_size < block.size:
            unpacker = _UNPACKERS[content[:1]]()
            content = unpacker.decompress(content[1:], block.size + 1)
            if not unpacker.eof:
                raise ValueError(f"{name} does not end where it should")
        if len(content) != block.size:
            raise ValueError(f"{name} has the wrong size")
        return content

    def _check_size(self, part: str, size: int, limit: int) -> None:
        if size > limit:
            raise InputError(
                f"{self.path} is too large: its {part} has {size:,} bytes, and the limit is {limit:,}"
            )


def _read_file(path: Path) -> bytes:
    if not path.is_file():
        raise InputError(f"{path} is not a file")
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if len(data) > MAX_FILE_BYTES:
        raise InputError(f"{path} is too large: the limit is {MAX_FILE_BYTES:,} bytes")
    if not data.startswith(_MAGIC):
        raise InputError(f"{path} is not a StarCraft II replay")
    return data


@cache
def _protocol_files() -> dict[int, Path]:
    files = Path(s2protocol.__file__).with_name("versions").glob("protocol*.py")
    return {int(file.stem.removeprefix("protocol")): file for file in files}


@cache
def _protocol(build: int) -> Any:
    """By path, because `s2protocol.versions` imports `imp`, which Python 3.12 removed."""
    spec = importlib.util.spec_from_file_location(f"protocol{build}", _protocol_files()[build])
    assert spec is not None and spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
