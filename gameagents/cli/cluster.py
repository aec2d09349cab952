"""gameagents cluster"""

import socket
import time

import click

from gameagents.cli.options import echo
from gameagents.errors import InputError, RunError
from gameagents.processes.addresses import LOOPBACK, is_loopback, reach
from gameagents.processes.hosts import require_ray
from gameagents.processes.node import require_node_version, running_node

_DEFAULT_PORT = 6379  # Ray's own


@click.command()
@click.option("--join", "head", metavar="HOST:PORT", help="Join the cluster with this head.")
@click.option("--host", metavar="IP", help=f"A head's own address. {LOOPBACK} by default.")
@click.option("--port", type=click.IntRange(0, 65_535), help=f"A head's port. {_DEFAULT_PORT} by default.")
@click.option("--cpus", type=click.IntRange(0), help="The processors to offer. All by default.")
def command(head: str | None, host: str | None, port: int | None, cpus: int | None) -> None:
    """Be the head of a Ray cluster, or another of its nodes, until Ctrl-C."""
    require_ray()
    require_node_version()
    if head is not None and (host, port) != (None, None):
        raise click.UsageError("--host and --port are for a head, and cannot go with --join.")
    port = _DEFAULT_PORT if port is None else port
    ip = _free_address(host or LOOPBACK, port) if head is None else reach(head, "--join")
    with running_node(ip, port, head, cpus) as node:
        echo(f"Ready. Train with: gameagents run --cluster {node.gcs_address} ...")
        if head is None and not is_loopback(ip):
            join = f"gameagents cluster --join {node.gcs_address}"
            echo(f"Copy ~/.ray/auth_token to each other machine, and run there: {join}")
        while not node.dead_processes():
            time.sleep(0.5)
        raise RunError(f"Ray's {node.dead_processes()[0][0]} has ended. See {node.get_logs_dir_path()}.")


def _free_address(host: str, port: int) -> str:
    try:
        with socket.create_server((host, port)) as trial:
            ip: str = trial.getsockname()[0]
    except (OSError, TypeError) as error:
        raise InputError(f"cannot listen at {host}:{port}: {error}") from None
    if ip == "0.0.0.0":
        raise InputError("--host must be the one address at which the other machines reach this one")
    return ip
