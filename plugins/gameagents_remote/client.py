"""The trainer's end of a connection."""

import logging
import re
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager

from gameagents.errors import GameCrashed, InputError, RunError
from gameagents_remote.description import Description
from gameagents_remote.wire import PROTOCOL, Link, Malformed, Message, printable, read_token

_ADDRESS = re.compile(r"(?:\[([\w:.%]+)\]|((?:[\w-]{1,63}\.)*[\w-]{1,63}\.?)):(\d{1,5})", re.ASCII)
_RETRY_SECONDS = 0.1
_log = logging.getLogger("gameagents.remote")


def parse_address(address: str) -> tuple[str, int]:
    match = _ADDRESS.fullmatch(address)
    if match is None or len(address) > 260 or not 0 < int(match[3]) < 2**16:
        raise InputError(
            "run.game: write remote/HOST:PORT, such as remote/127.0.0.1:7654 or remote/[::1]:7654"
        )
    return match[1] or match[2], int(match[3])


@contextmanager
def blaming_server(address: str) -> Iterator[None]:
    """A wrong answer is a bug, which no restart would mend. So it is not taken for a crash."""
    try:
        yield
    except Malformed as error:
        raise RunError(f"the server at {address} does not keep to the protocol: {error}") from None


class Client:
    """Connects and says hello, again and again for up to `connect_seconds`."""

    def __init__(self, address: str, connect_seconds: float, pictures: bool = False) -> None:
        self.address = address
        self._link: Link | None = None
        self._loss = "the connection is closed"
        hello = {"op": "hello", "protocol": PROTOCOL, "token": read_token(), "pictures": pictures}
        try:
            with blaming_server(address):
                self.description = Description.read(self._greet_patiently(hello, connect_seconds))
        except BaseException:
            self.close()
            raise

    def ask(self, request: Message, seconds: float) -> Message:
        """After any failure the connection is closed, as a late answer would pass for the next one."""
        if self._link is None:
            raise GameCrashed(self._loss)
        link, self._link = self._link, None
        try:
            answer = self._exchange(link, request, seconds)
            self._link = link
            return answer
        except GameCrashed as crash:
            self._loss = str(crash)
            raise
        finally:
            if self._link is None:
                link.close()

    def close(self) -> None:
        if self._link is not None:
            self._link.close()
            self._link = None

    def _exchange(self, link: Link, request: Message, seconds: float) -> Message:
        server, operation = f"the server at {self.address}", request["op"]
        try:
            link.send(request, seconds)
            answer = link.receive(seconds)
        except TimeoutError:
            setting = "" if operation == "hello" else f" in {seconds:g} s (remote.timeout_seconds)"
            raise GameCrashed(f"{server} did not answer {operation!r}{setting}") from None
        except OSError as error:
            raise GameCrashed(f"{server} was lost: {error.strerror or error}") from None
        if answer.get("error") is None:
            return answer
        failure = GameCrashed if answer.get("retry") else InputError if operation == "hello" else RunError
        raise failure(f"{server} refused {operation!r}: {printable(answer['error'])}")

    def _greet_patiently(self, hello: Message, seconds: float) -> Message:
        place, deadline, cause = parse_address(self.address), time.monotonic() + seconds, ""
        while (left := deadline - time.monotonic()) > 0:
            is_first = not cause
            try:
                # The last try gets as fair a chance as the others, or its time-out would hide their cause.
                patience = max(left, min(seconds, 1.0))
                self._link = Link(socket.create_connection(place, patience))
                return self.ask(hello, patience)
            except GameCrashed as crash:
                cause = str(crash)
            except OSError as error:
                cause = f"no server can be reached at {self.address}: {error.strerror or error}"
            if is_first and time.monotonic() < deadline:
                _log.warning(f"{cause}. Trying again for up to {seconds:g} s.")
            time.sleep(_RETRY_SECONDS)
        raise RunError(f"{cause}. Gave up after {seconds:g} s (remote.connect_seconds).")
