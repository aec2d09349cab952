"""A Ray node that contacts nothing but its cluster. No other module uses Ray's internals.

`ray start` cannot give one. Its head always runs the dashboard's process, which asks three cloud metadata
services where it is, even with the dashboard and usage statistics switched off.

As a program, this is a head on loopback. It prints its address, and ends when standard input closes.
"""

import contextlib
import importlib.metadata
import os
import sys
from collections.abc import Iterator
from typing import Any

import psutil

from gameagents.errors import InputError
from gameagents.processes.addresses import LOOPBACK, is_loopback

_OBJECT_STORE_BYTES = 100 * 2**20  # near Ray's least. Larger messages go through the disk.
_VERSION = "2.61."


def _has_node_version() -> bool:
    return importlib.metadata.version("ray").startswith(_VERSION)


def require_node_version() -> None:
    if not _has_node_version():
        raise InputError(f"starting a node needs Ray {_VERSION}x: pip install '.[cluster]'")


@contextlib.contextmanager
def staying_on_loopback() -> Iterator[None]:
    """For joining such a node. Ray would swap its address for the one that leads to a public name server."""
    with contextlib.ExitStack() as restoring:
        if _has_node_version():
            from ray._private import ray_constants as constants

            restoring.callback(setattr, constants, "ENABLE_RAY_CLUSTER", constants.ENABLE_RAY_CLUSTER)
            constants.ENABLE_RAY_CLUSTER = False
        yield


@contextlib.contextmanager
def running_node(ip: str, port: int = 0, head: str | None = None, cpus: int | None = None) -> Iterator[Any]:
    """Be a head at `ip` and `port`, or join that `head`.

    It is for a process of its own, which has not imported Ray: all its children are ended with the block.
    """
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0" if is_loopback(ip) else "1"
    # Its workers see the machine's GPUs, although they reserve none.
    os.environ["RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO"] = "0"

    from ray._private import services
    from ray._private.authentication.authentication_token_setup import ensure_token_if_auth_enabled
    from ray._private.node import Node
    from ray._private.parameter import RayParams
    from ray.exceptions import AuthenticationError

    class QuietNode(Node):
        def start_api_server(self, **options: Any) -> None:
            pass

    # Ray would otherwise look for its address on the route to a public name server.
    services.node_ip_address_from_perspective = lambda address=None: ip
    try:
        ensure_token_if_auth_enabled(create_token_if_missing=head is None)
    except AuthenticationError:
        raise InputError("--join needs the cluster's token. Copy ~/.ray/auth_token from its head.") from None
    parameters = RayParams(
        node_ip_address=ip,
        gcs_address=head,
        gcs_server_port=None if head else port,
        num_cpus=cpus,
        resources={"TPU": 0},  # Ray would ask Google's metadata service about any that it found
        object_store_memory=_OBJECT_STORE_BYTES,
        include_dashboard=False,
        include_log_monitor=False,  # type: ignore[arg-type]
        no_monitor=True,
        _system_config=None if head else {"enable_metrics_collection": False},  # type: ignore[dict-item]
    )
    try:
        yield QuietNode(parameters, head=head is None, shutdown_at_exit=False, spawn_reaper=True)
    finally:
        # Ray's own way leaves its agents and workers to notice, seconds later.
        family = psutil.Process().children(recursive=True)
        for process in family:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()


def main() -> None:
    with running_node(LOOPBACK) as node:
        print(node.gcs_address, flush=True)
        sys.stdin.buffer.read()
