"""Joins this process to a Ray cluster, for as long as a job needs it."""

import contextlib
import logging
import signal
import socket
import threading
from collections.abc import Iterator

import ray

from gameagents.errors import InputError, RunError
from gameagents.processes.addresses import is_loopback, reach
from gameagents.processes.hosts import start_tethered
from gameagents.processes.node import require_node_version, staying_on_loopback

LOCAL, AUTO = "local", "auto"


@contextlib.contextmanager
def connected(address: str) -> Iterator[None]:
    """`address` is HOST:PORT; "auto" as in Ray; or "local" for a node that ends with the block."""
    if ray.is_initialized():
        if address not in (AUTO, ray.get_runtime_context().gcs_address):
            joined = ray.get_runtime_context().gcs_address
            raise InputError(f"cluster.address: this process is on the Ray cluster at {joined}. Give that.")
        yield
        return
    with contextlib.ExitStack() as resources:
        if address == LOCAL:
            require_node_version()
            address = resources.enter_context(local_node())
        resources.callback(ray.shutdown)
        _join(address)
        yield


@contextlib.contextmanager
def local_node() -> Iterator[str]:
    # Leaving the block closes its standard input, and waits for it.
    with start_tethered("gameagents.processes.node") as process:
        assert process.stdout is not None
        if not (address := process.stdout.readline().decode().strip()):
            raise RunError("Ray could not start a node on this machine")
        yield address


def _join(address: str) -> None:
    is_here = address != AUTO and is_loopback(reach(address, "cluster.address"))
    with contextlib.ExitStack() as restoring:
        if threading.current_thread() is threading.main_thread():  # where Ray takes over SIGTERM
            restoring.callback(signal.signal, signal.SIGTERM, signal.getsignal(signal.SIGTERM))
        if is_here:
            restoring.enter_context(staying_on_loopback())
        try:
            ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
        except (ConnectionError, RuntimeError, ray.exceptions.RayError) as error:
            raise RunError(
                f"cannot join the Ray cluster at {address}: {error}\nThis machine ({socket.gethostname()}) "
                f"must be one of its nodes: gameagents cluster --join {address}"
            ) from None
