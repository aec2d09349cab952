"""Messages on a socket: four bytes of length, big-endian, and then one msgpack map."""

import dataclasses
import itertools
import os
import reprlib
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import msgpack
import numpy as np

from gameagents.errors import InputError

PROTOCOL = 1
TOKEN_VARIABLE = "GAMEAGENTS_REMOTE_TOKEN"
MAX_MESSAGE_BYTES = 32 * 2**20
# An empty list takes one byte in a message, and some 60 in memory.
_MAX_CONTAINERS = 2**20
_LENGTH_BYTES = 4
_CHUNK_BYTES = 2**16
_MAX_QUOTED_CHARACTERS = 1000
_MAX_TOKEN_CHARACTERS = 1000

Message = dict[str, Any]


class Malformed(Exception):
    """The peer has broken the protocol."""


def read_token() -> str | None:
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    if len(token) > _MAX_TOKEN_CHARACTERS or not token.isprintable():
        raise InputError(f"{TOKEN_VARIABLE} must hold at most {_MAX_TOKEN_CHARACTERS:,} printable characters")
    return token or None


def brief(value: Any) -> str:
    return reprlib.repr(value)


def printable(text: Any) -> str:
    """A peer's text, cut short, and without control characters that could steer a terminal."""
    shown = text[:_MAX_QUOTED_CHARACTERS] if isinstance(text, str) else brief(text)
    return "".join(character if character.isprintable() else " " for character in shown)


@contextmanager
def reading(what: str) -> Iterator[None]:
    """Name the part of a message that is read, and blame the peer if numpy or Gymnasium refuse it."""
    try:
        yield
    except KeyError as error:
        raise Malformed(f"{what}: {brief(error.args[0])} is missing") from None
    except RecursionError:
        raise Malformed("the message nests too deeply") from None
    except (Malformed, ValueError, TypeError, IndexError, OverflowError, AssertionError) as error:
        raise Malformed(f"{what}: {printable(str(error))}") from None


def field(message: Message, name: str, kind: Any, default: Any = ...) -> Any:
    """One field, of the given type. Nil counts as absent."""
    value = message.get(name)
    if value is None and default is ...:
        raise Malformed(f"{name!r} is missing")
    if value is not None and not isinstance(value, kind):
        raise Malformed(f"{name!r} cannot be {brief(value)}")
    return default if value is None else value


def pack(value: Any) -> bytes:
    return msgpack.packb(value, default=_plain)


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if dataclasses.is_dataclass(value):
        return {"kind": type(value).__name__, **vars(value)}
    raise TypeError(f"a message cannot hold {brief(value)}")


def unpack(body: bytes | bytearray) -> Any:
    containers = itertools.count(1)

    def counted(container: Any) -> Any:
        if next(containers) > _MAX_CONTAINERS:
            raise Malformed(f"a message may hold at most {_MAX_CONTAINERS:,} arrays and maps")
        return container

    try:
        # Skipping allocates nothing, whereas unpacking believes the lengths that arrays claim.
        scout = msgpack.Unpacker(max_buffer_size=len(body) + 1)
        scout.feed(body)
        scout.skip()
        return msgpack.unpackb(body, list_hook=counted, object_hook=counted, max_ext_len=0)
    except (ValueError, msgpack.UnpackException) as error:
        raise Malformed(f"the message is not plain msgpack ({str(error) or type(error).__name__})") from None


class Link:
    """One end of a connection. Its methods raise `OSError` if that is lost, or if time runs out."""

    def __init__(self, connection: socket.socket) -> None:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket = connection
        self._received = bytearray()

    def send(self, message: Message, seconds: float) -> None:
        body = pack(message)
        _check_length(len(body), MAX_MESSAGE_BYTES)
        self._socket.settimeout(seconds)
        self._socket.sendall(len(body).to_bytes(_LENGTH_BYTES, "big") + body)

    def receive(self, seconds: float, max_bytes: int = MAX_MESSAGE_BYTES) -> Message:
        """`seconds` are for the whole message, so that a trickle of bytes gains no time."""
        deadline = time.monotonic() + seconds
        length = int.from_bytes(self._read(_LENGTH_BYTES, deadline), "big")
        _check_length(length, max_bytes)
        message = unpack(self._read(length, deadline))
        if not isinstance(message, dict):
            raise Malformed(f"a message must be a map, not {brief(message)}")
        return message

    def close(self) -> None:
        self._socket.close()

    def _read(self, count: int, deadline: float) -> bytearray:
        while len(self._received) < count:
            if (seconds := deadline - time.monotonic()) <= 0:
                raise TimeoutError("timed out")
            self._socket.settimeout(seconds)
            if not (chunk := self._socket.recv(_CHUNK_BYTES)):
                raise ConnectionError("the connection was closed")
            self._received += chunk
        taken = self._received[:count]
        del self._received[:count]
        return taken


def _check_length(length: int, max_bytes: int) -> None:
    if length > max_bytes:
        raise Malformed(f"a message of {length:,} bytes is over the limit of {max_bytes:,}")
