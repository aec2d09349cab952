"""The `sweep.` lines of a config. docs/sweeps.md explains each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated, Any, Literal

from gameagents.config.bindings import Binding, Macro
from gameagents.config.schema import convert, parameters
from gameagents.errors import InputError, blamed_on, unknown_name
from gameagents.limits import Fraction, Natural, Range
from gameagents.sweeps.gin_text import name_of

SECTION = "sweep"


@dataclass(frozen=True, kw_only=True)
class SweepSettings:
    space: dict[str, Any]
    trials: Annotated[int, Range(1, 10_000)] = 20
    seeds: Annotated[int, Range(1, 100)] = 3
    episodes: Annotated[int, Range(1, 1_000_000)] = 100
    greedy: bool = False
    baseline: bool = True
    sampler: Literal["tpe", "random"] = "tpe"
    startup_trials: Natural = 5
    prune_at: tuple[float, ...] = (0.25, 0.5)
    prune_quantile: Fraction = 0.5
    parallel: Annotated[int, Range(1, 1024)] | None = None

    @property
    def marks(self) -> tuple[float, ...]:
        """The shares of its budget after which a run is scored."""
        return (*self.prune_at, 1.0)


def macro_reader(bindings: Sequence[Binding]) -> Callable[[Any], Any]:
    """Gives a function that replaces a macro by its last definition, and leaves other values alone."""
    macros = {name_of(binding): binding.value for binding in bindings if not binding.parameter}

    def follow(value: Any) -> Any:
        seen = set()
        while isinstance(value, Macro):
            if value.name not in macros:
                raise InputError(unknown_name("macro", value.name, macros))
            if value.name in seen:
                raise InputError(f"%{value.name} is defined in a circle")
            seen.add(value.name)
            value = macros[value.name]
        return value

    return follow


def read_sweep_settings(bindings: Sequence[Binding]) -> tuple[SweepSettings, str]:
    """Give the settings, and the file and line of the space."""
    schema, follow = parameters(SweepSettings), macro_reader(bindings)
    values, origins = {}, {}
    for binding in bindings:
        if binding.section != SECTION or not binding.parameter:
            continue
        name, key = name_of(binding), binding.parameter
        if binding.scope or key not in schema:
            known = [f"{SECTION}.{key}" for key in schema]
            raise InputError(f"{binding.origin}: {unknown_name('parameter', name, known)}")
        with blamed_on(f"{binding.origin}: {name}"):
            values[key], origins[key] = convert(follow(binding.value), schema[key].hint), binding.origin
    if not values.get("space"):
        raise InputError(
            "there is nothing to search. Set sweep.space in a gin file, for example: sweep.space = "
            "{'ppo.learning_rate': {'low': 1e-4, 'high': 1e-2, 'log': True}, 'ppo.epochs': [1, 2, 4]}"
        )
    settings = SweepSettings(**values)
    if any(before >= after for before, after in pairwise((0, *settings.marks))):
        raise InputError(
            f"{origins['prune_at']}: sweep.prune_at: must be rising shares of the budget, above 0 and "
            f"below 1, not {list(settings.prune_at)}. [] switches pruning off."
        )
    return settings, origins["space"]
