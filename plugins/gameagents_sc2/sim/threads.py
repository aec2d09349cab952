"""Shares the rows of a batch among threads. The kernels release the GIL, and games share no state."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from itertools import pairwise


class Threads:
    """The calling thread is one of them."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._pool = ThreadPoolExecutor(count - 1, "sc2-simulator") if count > 1 else None

    def share(self, work: Callable[[slice], None], rows: int) -> None:
        parts = min(self._count, rows)
        if self._pool is None or parts < 2:
            work(slice(None))
            return
        own, *others = (slice(*ends) for ends in pairwise(rows * part // parts for part in range(parts + 1)))
        futures = [self._pool.submit(work, part) for part in others]
        try:
            work(own)
        finally:
            # Also after Ctrl-C, or a checkpoint could catch games in the middle of a step.
            wait(futures)
        for future in futures:
            future.result()

    def close(self) -> None:
        pool, self._pool = self._pool, None
        if pool is not None:
            pool.shutdown()
