"""Checks the address of a cluster, which Ray would retry for minutes."""

import ipaddress
import re
import socket

from gameagents.errors import InputError, RunError

LOOPBACK = "127.0.0.1"
_CONNECT_SECONDS = 10


def is_loopback(ip: str) -> bool:
    return ipaddress.ip_address(ip).is_loopback


def reach(address: str, setting: str) -> str:
    """Connect to HOST:PORT once. Gives the IP address that this machine has on the way there."""
    parts = re.fullmatch(r"([\w.-]+):([0-9]{1,5})", address)
    if parts is None or not 0 < int(parts[2]) < 2**16:
        raise InputError(f"{setting} must be HOST:PORT, such as 127.0.0.1:6379, not {address!r}")
    with socket.socket() as probe:
        probe.settimeout(_CONNECT_SECONDS)
        try:
            probe.connect((parts[1], int(parts[2])))
        except (OSError, TypeError) as error:  # TypeError is for a name that IDNA cannot encode
            hint = "`gameagents cluster` starts one."
            raise RunError(f"no Ray cluster answers at {address}: {error}. {hint}") from None
        return probe.getsockname()[0]
