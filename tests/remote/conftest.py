import socket
import threading
from contextlib import ExitStack

import pytest

import toy_games
from gameagents.envs import LoadedGame
from gameagents_remote.hosting import Offer
from gameagents_remote.server import Server
from gameagents_remote.wire import TOKEN_VARIABLE


@pytest.fixture(autouse=True)
def no_token(monkeypatch):
    monkeypatch.delenv(TOKEN_VARIABLE, raising=False)


@pytest.fixture
def running():
    """Runs a server in a thread, and gives it `id`, its game's id, and `stop()`."""
    with ExitStack() as servers:

        def start(server):
            def stop():
                server.shutdown()
                server.server_close()

            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            servers.callback(stop)
            server.id, server.stop = f"remote/127.0.0.1:{server.server_address[1]}", stop
            return server

        yield start


@pytest.fixture
def serve(running):
    def start(game, *settings, port=0, token=None, max_games=16, idle_seconds=60, plugins=()):
        offer = Offer(LoadedGame(game, (), settings, plugins or [toy_games]), max_games)
        return running(Server(offer, (socket.AF_INET, ("127.0.0.1", port)), token, max_games, idle_seconds))

    return start
