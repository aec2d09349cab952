"""Sums tensors over several processes, through torch.distributed's Gloo.

The group is an object, not torch's global one, so it can be formed anew when a member is lost.
"""

import socket
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, distributed

from gameagents.errors import RunError
from gameagents.processes.addresses import LOOPBACK, is_loopback

Address = tuple[str, int] | str
"""Where members find each other: an IP address and port, or on one machine a file."""

_JOIN_TIME = timedelta(seconds=60)


class ProcessGroupBroken(RunError):
    """A member has gone or fallen silent. This one has left too."""


class ProcessGroup:
    def __init__(self) -> None:
        self.rank, self.size = 0, 1
        self._store: Any = None
        self._gloo: Any = None
        self._folder: tempfile.TemporaryDirectory[str] | None = None

    @property
    def is_whole(self) -> bool:
        return self._gloo is not None

    def open(self, ip: str, size: int) -> Address:
        """As the first member, give the address at which the others are to join."""
        # torch's TCP store asks a name server about each address, even a loopback one.
        if is_loopback(ip):
            self._folder = self._folder or tempfile.TemporaryDirectory(prefix="gameagents-")
            return str(Path(self._folder.name, uuid.uuid4().hex))
        # Left to itself, torch's store listens on every interface.
        listener = socket.create_server((ip, 0))
        port = listener.getsockname()[1]
        self._store = distributed.TCPStore(
            ip, port, size, True, _JOIN_TIME, False, master_listen_fd=listener.detach(), use_libuv=False
        )
        return ip, port

    def join(self, leader: Address, rank: int, size: int, timeout: float) -> None:
        """Wait for all members. Afterwards each waits `timeout` seconds for the slowest."""
        self.rank, self.size, self._gloo = rank, size, None
        with self._watching():
            if isinstance(leader, str):
                self._store = distributed.FileStore(leader, -1)
            elif rank > 0:
                self._store = distributed.TCPStore(*leader, size, False, _JOIN_TIME, use_libuv=False)
            options = distributed.ProcessGroupGloo._Options()  # type: ignore[attr-defined]
            options._devices = [distributed.ProcessGroupGloo.create_device(hostname=_own_ip_towards(leader))]
            options._timeout = _JOIN_TIME
            self._gloo = distributed.ProcessGroupGloo(self._store, rank, size, options)
        self._options = distributed.AllreduceOptions()
        self._options.timeout = timedelta(seconds=timeout)

    def leave(self) -> None:
        """Its connections close, which wakes any member that is waiting for this one."""
        self._gloo = self._store = None

    def close(self) -> None:
        """Only once all have left, as torch aborts a process that leaves a store whose folder has gone."""
        if self._folder is not None:
            self._folder.cleanup()

    def total(self, tensor: Tensor) -> Tensor:
        """The sum of every member's tensor, the same for all."""
        summed = tensor.detach().to("cpu", copy=True)
        with self._watching():
            self._gloo.allreduce([summed], self._options).wait()
        return summed.to(tensor.device)

    def joined(self, rows: Tensor) -> Tensor:
        """Every member's rows, in the order of their ranks. Members may have different numbers of them."""
        counts = self.total(torch.eye(self.size, dtype=torch.int64)[self.rank] * len(rows)).tolist()
        whole = rows.new_zeros(sum(counts), *rows.shape[1:])
        whole.split(counts)[self.rank].copy_(rows)
        return self.total(whole)

    @contextmanager
    def _watching(self) -> Iterator[None]:
        try:
            yield
        except (RuntimeError, OSError) as error:
            self.leave()
            raise ProcessGroupBroken(f"the learners have lost touch: {str(error).splitlines()[0]}") from None


def _own_ip_towards(address: Address) -> str:
    if isinstance(address, str):
        return LOOPBACK
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.connect(address)  # which looks up the route, and sends nothing
        return probe.getsockname()[0]
