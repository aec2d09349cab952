import contextlib
import secrets
import subprocess
import sys

import psutil
import pytest


class Node:
    """A real Ray node on loopback, started as a user would."""

    def __init__(self, *options):
        command = [sys.executable, "-m", "gameagents", "cluster", "--cpus", "1", *options]
        self.process = psutil.Popen(command, stdout=subprocess.PIPE, text=True, start_new_session=True)
        self.address = self.process.stdout.readline().split("--cluster ")[1].split()[0]

    def family(self):
        return [self.process, *self.process.children(recursive=True)]

    def kill(self):
        with contextlib.suppress(psutil.NoSuchProcess):
            for process in self.family():
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
        self.process.wait()
        self.process.stdout.close()


@pytest.fixture(scope="package")
def head():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_AUTH_TOKEN", secrets.token_hex(16))
        node = Node("--port", "0")
        yield node
        node.kill()


@pytest.fixture
def ray_cluster(head):
    return head.address


@pytest.fixture
def join(head):
    """Starts a further node."""
    nodes = []
    yield lambda: nodes.append(Node("--join", head.address)) or nodes[-1]
    for node in nodes:
        node.kill()
