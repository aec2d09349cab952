"""The dimensions of a search space: lists of choices, and ranges of numbers."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from gameagents.config.bindings import Binding
from gameagents.config.schema import REQUIRED, convert, parameters
from gameagents.errors import InputError, blamed_on, unknown_name
from gameagents.limits import Positive

MAX_CHOICES = 200
Point = dict[str, Any]
"""What Optuna drew for each dimension: a number of a range, or the index of a choice."""

_NAME = re.compile(r"(?:(?P<scope>[\w/]+)/)?(?P<section>[A-Za-z_]\w*)(?:\.(?P<parameter>\w+))?", re.ASCII)
_FORMS = "a list of choices, such as [1, 2, 4], or a range, such as {'low': 0.1, 'high': 0.3}"


class Choices:
    def __init__(self, values: Sequence[Any]) -> None:
        self.values = self.examples = values
        self.size = len(values)
        # Optuna takes only scalars as choices, and a choice may be a list or a schedule.
        self.distribution = CategoricalDistribution(range(len(values)))

    def value(self, drawn: int) -> Any:
        return self.values[drawn]


@dataclass(frozen=True)
class Interval:
    low: float
    high: float
    log: bool = False
    step: Positive | None = None

    def __post_init__(self) -> None:
        if not 0 < self.high - self.low < math.inf:
            raise InputError(f"'low' ({self.low:g}) must be below 'high' ({self.high:g})")
        if self.log and self.low <= 0:
            raise InputError(f"with 'log', 'low' must be above 0, not {self.low:g}")
        if self.step is not None and not (self.size < 2**53 and float(self.size).is_integer()):
            raise InputError(f"steps of {self.step:g} do not lead from {self.low:g} to {self.high:g}")
        if self.log and self.step is not None and not (self.step == 1 and self.is_whole):
            raise InputError("'log' cannot go with a 'step'")

    @property
    def is_whole(self) -> bool:
        return self.step is not None and all(float(number).is_integer() for number in (self.low, self.step))

    @property
    def may_be_whole(self) -> bool:
        return self.step is None and all(float(end).is_integer() for end in (self.low, self.high))

    @property
    def examples(self) -> Sequence[Any]:
        """The ends, and a value between that is a fraction if any value is."""
        inner = self.low + (self.step or min(self.high - self.low, 1) / math.pi)
        return [self.value(number) for number in (self.low, self.high, inner)]

    @property
    def size(self) -> float:
        if self.step is None:
            return math.inf
        low, high, step = (Decimal(str(number)) for number in (self.low, self.high, self.step))
        return float((high - low) / step) + 1

    @property
    def distribution(self) -> BaseDistribution:
        if self.step is not None and self.is_whole:
            return IntDistribution(int(self.low), int(self.high), self.log, int(self.step))
        return FloatDistribution(self.low, self.high, self.log, self.step)

    def value(self, drawn: float) -> float:
        # Twelve digits turn 0.1 + 2 * 0.1 into 0.3.
        return int(drawn) if self.is_whole else float(f"{drawn:.12g}")


Dimension = Choices | Interval


def read_dimension(written: Any, follow: Callable[[Any], Any]) -> Dimension:
    """`follow` replaces a macro by its value."""
    written = follow(written)
    if isinstance(written, dict):
        return _read_interval({str(key): follow(value) for key, value in written.items()})
    # A tuple is refused, as (0.1, 0.3) could be meant either way.
    if not isinstance(written, list):
        raise InputError(f"must be {_FORMS}, not {written!r}")
    if not 1 <= len(written) <= MAX_CHOICES:
        raise InputError(f"must have 1 to {MAX_CHOICES} choices, not {len(written):,}")
    return Choices(list({repr(choice): choice for choice in written}.values()))


def _read_interval(written: dict[str, Any]) -> Interval:
    schema, fields = parameters(Interval), {}
    for key, value in written.items():
        if key not in schema:
            raise InputError(unknown_name("key of a range", key, schema))
        with blamed_on(repr(key)):
            fields[key] = convert(value, schema[key].hint)
    if missing := [key for key, item in schema.items() if item.default is REQUIRED and key not in fields]:
        raise InputError(f"a range needs {missing[0]!r}")
    return Interval(**fields)


def bind(name: Any, value: Any, origin: str) -> Binding:
    """`name` is written as on the left of a gin line."""
    found = _NAME.fullmatch(name.strip().removeprefix("%")) if isinstance(name, str) else None
    if found is None:
        raise InputError("must be a name in quotes, such as 'ppo.epochs', 'fading/linear.start' or a macro's")
    return Binding(found["section"], found["parameter"] or "", value, origin, found["scope"] or "")
