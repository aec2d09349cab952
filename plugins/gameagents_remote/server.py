"""Listens, admits clients, and gives each a thread and a game."""

import hmac
import ipaddress
import logging
import socket
import socketserver
import sys
import threading
import traceback
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any

from gameagents.errors import GameCrashed, InputError
from gameagents_remote.hosting import HostedGame, Offer
from gameagents_remote.wire import PROTOCOL, TOKEN_VARIABLE, Link, Malformed, Message, field

_MIN_TOKEN_CHARACTERS = 16
_MAX_HELLO_BYTES = 4096
_HELLO_SECONDS = 10.0
_MAX_STRANGERS = 64
_CLOSE_SECONDS = 10.0
_log = logging.getLogger("gameagents.remote")

Place = tuple[socket.AddressFamily, Any]


def find_place(host: str, port: int, token: str | None) -> Place:
    """The address to listen at. A name is resolved only here, so what is checked is what is bound."""
    try:
        family, *_, address = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)[0]
    except (OSError, UnicodeError) as error:
        raise InputError(f"--host {host!r} is not an address: {error}") from None
    if not ipaddress.ip_address(address[0]).is_loopback and len(token or "") < _MIN_TOKEN_CHARACTERS:
        raise InputError(
            f"other machines can reach {host}, so a token is needed. Set {TOKEN_VARIABLE} to the same "
            f"secret, of at least {_MIN_TOKEN_CHARACTERS} characters, here and for the trainer."
        )
    return family, address


class _Full(Exception):
    pass


class Server(socketserver.ThreadingTCPServer):
    # On Windows this option would let two servers share a port.
    allow_reuse_address = sys.platform != "win32"
    daemon_threads = True
    request_queue_size = socket.SOMAXCONN

    def __init__(
        self, offer: Offer, place: Place, token: str | None, max_games: int, idle_seconds: float
    ) -> None:
        self._offer, self._token, self._max_games, self._idle_seconds = offer, token, max_games, idle_seconds
        self._free_games = threading.Semaphore(max_games)
        self._connections: set[socket.socket] = set()
        self._strangers: dict[socket.socket, None] = {}
        """Those that have not said hello yet, oldest first."""
        self._changed = threading.Condition()
        # Games may share state: pycolab's draw on the global generators. Isolated ones are other programs.
        self._turn: AbstractContextManager[Any] = (
            nullcontext() if offer.loaded.launch.isolated else threading.Lock()
        )
        self.address_family, address = place
        try:
            super().__init__(address, socketserver.BaseRequestHandler)
        except OSError as error:
            raise InputError(
                f"cannot listen on port {address[1]} of {address[0]}: {error.strerror}"
            ) from None

    @property
    def address(self) -> str:
        host, port = self.socket.getsockname()[:2]
        return f"[{host}]:{port}" if self.address_family == socket.AF_INET6 else f"{host}:{port}"

    def verify_request(self, request: Any, client_address: Any) -> bool:
        """The oldest stranger makes way, so that silent connections cannot keep a trainer out."""
        with self._changed:
            if len(self._strangers) == _MAX_STRANGERS:
                oldest = next(iter(self._strangers))
                del self._strangers[oldest]
                _hang_up(oldest)
            self._strangers[request] = None
            self._connections.add(request)
        return True

    def finish_request(self, request: Any, client_address: Any) -> None:
        with suppress(OSError):
            link = Link(request)
            if (failure := self._attend(link, request, client_address[0])) is not None:
                link.send(failure, _HELLO_SECONDS)

    def close_request(self, request: Any) -> None:
        with self._changed:
            self._strangers.pop(request, None)
            self._connections.discard(request)
            request.close()
            self._changed.notify_all()

    def server_close(self) -> None:
        """Each thread closes its own game, which may have a process to end."""
        super().server_close()
        with self._changed:
            for connection in self._connections:
                _hang_up(connection)
            self._changed.wait_for(lambda: not self._connections, _CLOSE_SECONDS)

    def _attend(self, link: Link, connection: socket.socket, peer: str) -> Message | None:
        """Give the last answer, if the connection ends in an error."""
        try:
            hello = link.receive(_HELLO_SECONDS, _MAX_HELLO_BYTES)
            self._check(hello)
            with self._changed:
                self._strangers.pop(connection, None)
            return self._play(link, field(hello, "pictures", bool, False), peer)
        except _Full:
            return {"error": f"all its {self._max_games} games are in use (--max-games)", "retry": True}
        except Malformed as error:
            _log.warning(f"refused {peer}: {error}")
            return {"error": str(error)}

    def _check(self, hello: Message) -> None:
        if hello.get("op") != "hello":
            raise Malformed("'hello' must come first")
        given = field(hello, "token", str, "")
        if self._token is not None and not hmac.compare_digest(given.encode(), self._token.encode()):
            raise Malformed(f"the token is {'wrong' if given else 'missing'}. Set {TOKEN_VARIABLE}.")
        if field(hello, "protocol", int) != PROTOCOL:
            raise Malformed(f"this server speaks protocol {PROTOCOL}")

    def _play(self, link: Link, pictures: bool, peer: str) -> Message:
        game = HostedGame(self._offer, pictures)
        # A client that has just hung up may still hold its game.
        if not self._free_games.acquire(timeout=0.2):
            raise _Full
        try:
            answer = self._offer.description
            while "error" not in answer:
                link.send(answer, self._idle_seconds)
                answer = self._answer(game, link.receive(self._idle_seconds), peer)
            return answer
        finally:
            self._close(game)
            self._free_games.release()

    def _answer(self, game: HostedGame, request: Message, peer: str) -> Message:
        try:
            with self._turn:
                return game.answer(request)
        except Malformed:
            raise
        except GameCrashed as crash:
            _log.warning(f"the game of {peer} crashed: {crash}")
            return {"error": str(crash), "retry": True}
        except (Exception, SystemExit) as error:  # noqa: BLE001 - it ends this game alone
            _log.warning(f"the game of {peer} raised an exception:\n{traceback.format_exc().rstrip()}")
            return {"error": f"its game raised {type(error).__name__}: {error}"}

    def _close(self, game: HostedGame) -> None:
        try:
            with self._turn:
                game.close()
        except Exception as error:  # noqa: BLE001 - its place must become free all the same
            _log.warning(f"a game failed to close: {error!r}")


def _hang_up(connection: socket.socket) -> None:
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
