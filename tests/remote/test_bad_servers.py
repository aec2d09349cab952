"""What the trainer makes of other people's servers, sound or not."""

import json
import math
import re
import socket
import struct
import time

import numpy as np
import pytest

import manual
from gameagents import GameCrashed, InputError, RunError
from gameagents.envs.interface import Interface
from gameagents_remote import wire
from gameagents_remote.client import parse_address
from gameagents_remote.env import RemoteGame
from gameagents_remote.settings import Settings
from remote.peers import Puppet, framed

BOX = {"kind": "Box", "shape": [2]}


@pytest.fixture
def puppet(running):
    return lambda **changes: running(Puppet(**changes)).id.removeprefix("remote/")


def seeing(space, **more):
    return {"observation_space": space, **more}


def vector_of(*features):
    return {"observation_spec": {"observation": {"kind": "Vector", "size": 2, "features": features}}}


@pytest.mark.parametrize(
    ("hello", "complaint"),
    [
        ({"protocol": 2}, "speaks protocol 2"),
        ({"action_space": None}, "'action_space' is missing"),
        (seeing({"kind": "box"}), "Did you mean 'Box'"),
        (seeing({"kind": "Box"}), "'shape' is missing"),
        (seeing(BOX | {"shape": [2**20, 2**20]}), "at most 4,194,304 numbers"),
        (seeing(BOX | {"shape": [-1]}), "whole numbers above 0"),
        (seeing(BOX | {"dtype": "object"}), "unknown dtype"),
        (seeing(BOX | {"low": 2, "high": 1}), "observation_space: "),
        (seeing({"kind": "Discrete", "n": 0}), "observation_space: "),
        (seeing({"kind": "Discrete", "n": 2**40}), "categories and choices"),
        (seeing({"kind": "Dict", "spaces": {}}), "at least one space"),
        (seeing({"kind": "Tuple", "spaces": [BOX] * 1000}), "at most 1,000 spaces"),
        ({"action_space": {"kind": "Text", "characters": "a", "max_length": 2**30}}, "at most 16,384"),
        ({"game": "\x1b[2J"}, "printable"),
        ({"helpers": "wink"}, "helpers: 'wink' is not of the type array"),
        ({"max_games": 0}, "at least 1"),
        (vector_of({"name": "x"}), "has 1 features"),
        (vector_of({"name": "x"}, {"name": "y", "scale": 0}), "cannot have the scale 0"),
        (vector_of({"name": "x"}, 5), "5 is not a map"),
        (
            {"action_spec": {"heads": {"action": {"kind": "Categorical", "size": 3}}}},
            "does not fit the space",
        ),
    ],
)
def test_a_wrong_description_is_refused(puppet, hello, complaint):
    with pytest.raises(RunError, match=re.escape(complaint)):
        Settings(puppet(hello=hello)).launch()


@pytest.mark.parametrize(
    ("step", "complaint"),
    [
        ({"observation": None}, "'observation' is missing"),
        ({"observation": [1, 2, 3]}, "has the shape (3,), not (2,)"),
        ({"observation": [1, [2]]}, "only numbers"),
        ({"observation": [1, "2"]}, "only numbers"),
        ({"observation": bytes(7)}, "has 7 bytes"),
        ({"observation": [0, math.nan]}, "not finite"),
        ({"observation": [0, 1e300]}, "not finite as float32"),
        ({"reward": math.inf}, "'reward' cannot be inf"),
        ({"reward": "1"}, "'reward' cannot be '1'"),
        ({"terminated": None, "done": True}, "'terminated' is missing"),
        ({"mask": [1]}, "mask: has the shape (1,)"),
        ({"mask": [1, 0.5]}, "holds 0.5, which is no int8"),
        ({"mask": [1, 257]}, "holds 257, which is no int8"),
        ({"error": "no\x1b[2J board"}, "refused 'step': no [2J board"),
        (lambda peer: peer.sendall(framed(b"\xc1")), "not plain msgpack"),
        (lambda peer: peer.sendall(b"HTTP/1.1 400"), "over the limit"),
    ],
)
def test_a_wrong_answer_stops_the_run_and_is_no_crash(puppet, step, complaint):
    with RemoteGame(puppet(step=step)) as env, pytest.raises(RunError, match=re.escape(complaint)) as raised:
        env.step(0)
    assert raised.type is RunError


def trickle(peer):
    for byte in framed({"observation": [0, 0], "reward": 0, "terminated": False}):
        peer.sendall(bytes([byte]))
        time.sleep(0.02)


@pytest.mark.parametrize(
    ("step", "complaint"),
    [
        (lambda peer: None, "was lost"),
        (lambda peer: peer.sendall(struct.pack(">I", 10) + b"\x81"), "was lost"),
        (lambda peer: peer.recv(1), "did not answer 'step' in 0.1 s"),
        (trickle, "did not answer 'step' in 0.1 s"),
    ],
)
def test_a_lost_or_late_answer_is_a_crash_and_ends_the_connection(puppet, step, complaint):
    with RemoteGame(puppet(step=step), timeout_seconds=0.1) as env:
        for request in (lambda: env.step(0), env.reset):
            with pytest.raises(GameCrashed, match=complaint):
                request()


def test_waiting_for_a_server_has_an_end(puppet):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        for address, cause in [
            (f"127.0.0.1:{deaf.getsockname()[1]}", "no server can be reached"),
            (puppet(hello=lambda peer: peer.recv(1)), "did not answer 'hello'"),
        ]:
            with pytest.raises(RunError, match=rf"{cause}.*Gave up after 0\.15 s"):
                RemoteGame(address, connect_seconds=0.15)


def test_a_wrong_picture_is_refused(puppet):
    address = puppet(hello={"draws": True}, render={"height": 2, "width": 2, "pixels": bytes(11)})
    with (
        RemoteGame(address, render_mode="rgb_array") as env,
        pytest.raises(RunError, match="11 bytes for 2 x 2"),
    ):
        env.render()


def test_the_containers_in_a_message_are_counted(monkeypatch):
    monkeypatch.setattr(wire, "_MAX_CONTAINERS", 3)
    assert wire.unpack(b"\x92\x90\x80") == [[], {}]
    with pytest.raises(wire.Malformed, match="at most 3 arrays and maps"):
        wire.unpack(b"\x93\x90\x80\x90")


@pytest.mark.parametrize(
    "board", [[[1, 2], [3, 300]], [1, 2, 3, 300], [1.0, 2.0, 3.0, 300.0], struct.pack("<4h", 1, 2, 3, 300)]
)
def test_an_array_may_be_nested_flat_or_bytes(puppet, board):
    space = {"kind": "Box", "shape": [2, 2], "dtype": "int16"}
    with RemoteGame(puppet(hello=seeing(space), reset={"observation": board, "mask": [True, 0]})) as env:
        seen, info = env.reset()
    assert (seen.tolist(), seen.dtype, info["action_mask"].tolist()) == ([[1, 2], [3, 300]], np.int16, [1, 0])


def test_the_specs_of_the_docs_are_taken(puppet):
    board, legal = {"kind": "Box", "shape": [4, 4], "dtype": "uint8"}, {"kind": "MultiBinary", "shape": [4]}
    hello = seeing(
        {"kind": "Dict", "spaces": {"legal": legal, "board": board}},
        action_space={"kind": "Discrete", "n": 4},
    )
    with RemoteGame(puppet(hello=hello | json.loads(manual.blocks("remote.md", "json")[0]))) as env:
        interface = Interface.of(env)
    assert interface.observation["board"].features[0].scale == 18 and interface.mask_shapes == {"legal": (4,)}


def test_addresses():
    assert parse_address("[::1]:80") == ("::1", 80) and parse_address("my-pc.local:65535") == (
        "my-pc.local",
        65535,
    )
    for wrong in [
        "7654",
        "host",
        "host:0",
        "host:65536",
        "::1:80",
        "secret@host:80",
        "tcp://host:80",
        "a..b:80",
    ]:
        with pytest.raises(InputError, match="write remote/HOST:PORT"):
            parse_address(wrong)
