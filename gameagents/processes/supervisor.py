"""Keeps several hosts at work, and replaces any that is lost."""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from gameagents.errors import InputError, RunError
from gameagents.processes.hosts import HostLost, Hosts, Maker

_log = logging.getLogger(__name__)


class RestartBudget:
    """Lets each of several things crash only so many times without finishing some work in between."""

    def __init__(self, limit: int, kind: str = "environment", cost: str = "its episode is dropped") -> None:
        self._limit, self._kind, self._cost = limit, kind, cost
        self._crashes: dict[int, int] = {}

    def spend(self, index: int, cause: object) -> None:
        self._crashes[index] = self._crashes.get(index, 0) + 1
        if self._crashes[index] > self._limit:
            raise RunError(
                f"{self._kind} {index} failed again after {self._limit} restarts (env.max_restarts): {cause}"
            )
        _log.warning(f"{self._kind} {index} failed and is restarted; {self._cost}: {cause}")

    def renew(self, indices: Iterable[int]) -> None:
        for index in indices:
            self._crashes.pop(index, None)


class Supervisor:
    def __init__(
        self,
        hosts: Hosts,
        numbers: Iterable[int],
        maker: Callable[[int, bool], Maker],
        restarts: RestartBudget,
        timeout: float,
    ) -> None:
        """`maker(number, is_replacement)` gives the function that builds that host's object."""
        self.restarts, self._hosts, self._maker, self._timeout = restarts, hosts, maker, timeout
        self._host_of = {number: hosts.start(maker(number, False)) for number in numbers}

    def to_all(self, *arguments: Any) -> dict[int, Sequence[Any]]:
        return dict.fromkeys(self._host_of, arguments)

    def ask(self, method: str, arguments: Mapping[int, Sequence[Any]]) -> dict[int, Any]:
        self.send(method, arguments)
        return self.answers()

    def send(self, method: str, arguments: Mapping[int, Sequence[Any]]) -> None:
        """Call the objects with these numbers, each with its own arguments."""
        self._asked = list(arguments)
        for number, own in arguments.items():
            self._host_of[number].send(method, *own)

    def answers(self) -> dict[int, Any]:
        """A host that is lost gives none. An error waits for the others, so that they can still be saved."""
        answers, errors = {}, []
        for number in self._asked:
            try:
                try:
                    answers[number] = self._host_of[number].receive(self._timeout)
                except HostLost as cause:
                    self._host_of[number].restart(self._maker(number, True))
                    self.restarts.spend(number, cause)
            except (RunError, InputError) as error:
                errors.append(error)
        if errors:
            raise errors[0]
        return answers

    def close(self) -> None:
        self._hosts.stop(list(self._host_of.values()))
