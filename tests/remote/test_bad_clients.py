"""Nothing that a client does harms the server or its other clients."""

import socket
import struct
import time
from contextlib import ExitStack

import pytest

from gameagents import InputError
from gameagents_remote import server as server_module
from gameagents_remote.env import RemoteGame
from gameagents_remote.wire import TOKEN_VARIABLE
from remote.peers import HELLO, RESET, Caller, framed

TOKEN = "sixteen letters é"
CLICK = {"function": 1, "point": [0, 0], "word": 0}


def step(**changes):
    return {"op": "step", "action": CLICK | changes}


def test_a_bad_request_ends_only_its_own_connection(serve):
    server = serve("errands")
    conversations = [
        ("not plain msgpack", [b"\xc1"]),
        ("not plain msgpack", [b""]),
        ("not plain msgpack", [b"\x80\x80"]),
        ("not plain msgpack", [b"\xd4\x05\x00"]),
        ("not plain msgpack", [HELLO, b"\xdd\x00\x01\x00\x00" * 1000 + bytes(2**16)]),
        ("not plain msgpack", [HELLO, b"\x91" * 5000 + b"\x00"]),
        ("must be a map", [[1]]),
        ("'hello' must come first", [RESET]),
        ("speaks protocol 1", [HELLO | {"protocol": 2}]),
        ("Did you mean 'reset'", [HELLO, {"op": "rest"}]),
        ("'reset' must come before", [HELLO, step()]),
        ("'seed' cannot be -1", [HELLO, RESET | {"seed": -1}]),
        ("'seed' cannot be 'x'", [HELLO, RESET | {"seed": "x"}]),
        ("function: must be a whole number from 0 to 3", [HELLO, RESET, step(function=4)]),
        ("point: holds 4, which is outside", [HELLO, RESET, step(point=[0, 4])]),
        ("point: has the shape (3,)", [HELLO, RESET, step(point=[0, 0, 0])]),
        ("'point' is missing", [HELLO, RESET, {"op": "step", "action": {"function": 0}}]),
        ("raised AssertionError: illegal function", [HELLO, RESET, step(function=3)]),
        ("the episode is over", [HELLO, RESET, *[step()] * 4]),
        ("needs a game that draws", [HELLO, RESET, {"op": "render"}]),
        (
            "not part of a saved state",
            [HELLO, RESET, {"op": "set_state", "state": {"array": ["O", [1], bytes(8)]}}],
        ),
    ]
    with Caller(server) as bystander:
        bystander.ask(HELLO)
        for complaint, messages in conversations:
            with Caller(server) as caller:
                assert complaint in caller.ask(*messages)["error"]
                assert caller.read() is None
            assert "reward" in bystander.ask(RESET, step())


def test_real_actions_must_keep_their_bounds(serve):
    with Caller(serve("gym/Pendulum-v1")) as caller:
        assert "outside its space" in caller.ask(HELLO, RESET, {"op": "step", "action": [2.5]})["error"]


@pytest.mark.parametrize(("before", "length"), [([], 4097), ([HELLO], 32 * 2**20 + 1)])
def test_a_long_message_is_refused_by_its_length_alone(serve, before, length):
    with Caller(serve("counter")) as caller:
        for message in before:
            caller.ask(message)
        caller.socket.sendall(struct.pack(">I", length))
        assert f"{length:,} bytes is over the limit" in caller.read()["error"]


def test_a_silent_client_is_dropped_and_its_game_freed(serve, monkeypatch):
    server = serve("counter", max_games=1, idle_seconds=0.05)
    with Caller(server) as first, Caller(server) as second:
        first.ask(HELLO)
        assert first.read() is None and "protocol" in second.ask(HELLO)
    monkeypatch.setattr(server_module, "_HELLO_SECONDS", 0.1)
    with Caller(server) as trickler, pytest.raises(OSError):
        for byte in framed(HELLO | {"padding": "x" * 500}):
            trickler.socket.sendall(bytes([byte]))
            time.sleep(0.02)


def test_strangers_cannot_keep_a_trainer_out(serve):
    server = serve("counter", max_games=1)
    with ExitStack() as stack:
        strangers = [stack.enter_context(Caller(server)) for _ in range(64)]
        assert "observation" in stack.enter_context(Caller(server)).ask(HELLO, RESET)
        assert strangers[0].read() is None
        assert strangers[-1].ask(HELLO) == {
            "error": "all its 1 games are in use (--max-games)",
            "retry": True,
        }


def test_only_the_right_token_is_admitted(serve, monkeypatch):
    server = serve("counter", token=TOKEN)
    for token, complaint in [("", "missing"), (TOKEN[:-1], "wrong"), (TOKEN + "x", "wrong")]:
        monkeypatch.setenv(TOKEN_VARIABLE, token)
        with pytest.raises(InputError, match=f"the token is {complaint}"):
            RemoteGame(server.address)
    monkeypatch.setenv(TOKEN_VARIABLE, "x" * 5000)
    with pytest.raises(InputError, match="at most 1,000 printable"):
        RemoteGame(server.address)
    monkeypatch.setenv(TOKEN_VARIABLE, f"{TOKEN}\r\n")
    with RemoteGame(server.address) as env:
        assert env.reset()[0] == [0]


@pytest.mark.parametrize("host", ["0.0.0.0", "::"])
def test_beyond_loopback_a_token_is_demanded(cli, toys, monkeypatch, host):
    def refuse(server):
        raise OSError(0, "this test never binds")

    monkeypatch.setattr(server_module.Server, "server_bind", refuse)
    for token, complaint in [
        ("", "a token is needed"),
        ("short", "a token is needed"),
        (TOKEN, "cannot listen"),
    ]:
        monkeypatch.setenv(TOKEN_VARIABLE, token)
        result = cli("serve", "--game", "counter", "--host", host, *toys)
        assert result.status == 2 and complaint in result.err


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ([], "run.game is not set"),
        (["--game", "counter"], "cannot listen on port"),
        (["--game", "counter", "--bind", "countr.length = 2"], "Did you mean 'counter'"),
        (["--game", "counter", "--bind", "counter.length = 'x'"], "must be a whole number"),
        (["--game", "counter", "--bind", "env.action_repeat = 2"], "Give the others to the trainer"),
    ],
)
def test_a_wrong_command_line_is_explained(cli, toys, arguments, complaint):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = cli("serve", "--port", taken.getsockname()[1], *toys, *arguments)
    assert result.status == 2 and complaint in result.err
