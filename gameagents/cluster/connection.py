"""Joins this process to a Ray cluster, for as long as a job needs it."""

import contextlib
import logging
import signal
import socket
import threading
from collections.abc import Iterator

import ray
from ray._private import ray_constants

from gameagents.cluster.addresses import is_loopback, reach
from gameagents.cluster.hosts import start_tethered
from gameagents.errors import InputError, RunError

LOCAL = "local"


@contextlib.contextmanager
def connected(address: str) -> Iterator[None]:
    """`address` is HOST:PORT, or "local" for a node on loopback that ends with the block."""
    if ray.is_initialized():
        if address != ray.get_runtime_context().gcs_address:
            joined = ray.get_runtime_context().gcs_address
            raise InputError(f"cluster.address: this process is on the Ray cluster at {joined}. Give that.")
        yield
        return
    with contextlib.ExitStack() as resources:
        if address == LOCAL:
            address = resources.enter_context(local_node())
        resources.callback(ray.shutdown)
        _join(address)
        yield


@contextlib.contextmanager
def local_node() -> Iterator[str]:
    # Leaving the block closes its standard input, and waits for it.
    with start_tethered("gameagents.cluster.node") as process:
        assert process.stdout is not None
        if not (address := process.stdout.readline().decode().strip()):
            raise RunError("Ray could not start a node on this machine")
        yield address


def _join(address: str) -> None:
    host = reach(address, "cluster.address")
    with contextlib.ExitStack() as restoring:
        if threading.current_thread() is threading.main_thread():  # where Ray takes over SIGTERM
            restoring.callback(signal.signal, signal.SIGTERM, signal.getsignal(signal.SIGTERM))
        # Otherwise Ray swaps a loopback address for the one that leads to a public name server.
        restoring.callback(setattr, ray_constants, "ENABLE_RAY_CLUSTER", ray_constants.ENABLE_RAY_CLUSTER)
        ray_constants.ENABLE_RAY_CLUSTER = not is_loopback(host)
        try:
            ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
        except (ConnectionError, RuntimeError, ray.exceptions.RayError) as error:
            raise RunError(
                f"cannot join the Ray cluster at {address}: {error}\nThis machine ({socket.gethostname()}) "
                f"must be one of its nodes: gameagents cluster --join {address}"
            ) from None
