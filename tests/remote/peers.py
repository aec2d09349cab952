"""Clients and servers that share no code with the plugin."""

import socket
import socketserver
import struct
from contextlib import suppress

import msgpack

HELLO = {"op": "hello", "protocol": 1}
RESET = {"op": "reset", "seed": 0}


def framed(message):
    body = message if isinstance(message, bytes) else msgpack.packb(message)
    return struct.pack(">I", len(body)) + body


def read_message(file):
    head = file.read(4)
    return msgpack.unpackb(file.read(struct.unpack(">I", head)[0])) if head else None


class Caller:
    def __init__(self, server):
        self.socket = socket.create_connection(server.server_address, 30)
        self._file = self.socket.makefile("rb")

    def ask(self, *messages):
        """Give the answer to the last message."""
        for message in messages:
            self.socket.sendall(framed(message))
            answer = self.read()
        return answer

    def read(self):
        with suppress(ConnectionResetError):
            return read_message(self._file)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._file.close()
        self.socket.close()


class Puppet(socketserver.ThreadingTCPServer):
    """A sound game, but for the fields given by op. A function there writes the answer's bytes itself."""

    daemon_threads = True

    def __init__(self, **changes):
        spaces = {
            "observation_space": {"kind": "Box", "shape": [2]},
            "action_space": {"kind": "Discrete", "n": 2},
        }
        self.answers = {
            "hello": {"protocol": 1, **spaces},
            "reset": {"observation": [0, 0]},
            "step": {"observation": [0, 0], "reward": 1, "terminated": True},
        }
        for op, change in changes.items():
            self.answers[op] = change if callable(change) else self.answers.get(op, {}) | change
        super().__init__(("127.0.0.1", 0), _PuppetHandler)


class _PuppetHandler(socketserver.StreamRequestHandler):
    def handle(self):
        with suppress(OSError):
            while request := read_message(self.rfile):
                answer = self.server.answers[request["op"]]
                if callable(answer):
                    return answer(self.request)
                self.wfile.write(framed(answer))
