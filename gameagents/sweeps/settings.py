"""The `sweep.` lines of a config. docs/sweeps.md explains each."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated, Any, Literal

from gameagents.config.bindings import Binding, follow_macro
from gameagents.config.schema import convert, parameters
from gameagents.errors import InputError, blamed_on, unknown_name
from gameagents.limits import Fraction, Natural, Range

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


def read_sweep_settings(bindings: Sequence[Binding]) -> tuple[SweepSettings, str]:
    """Give the settings, and the file and line of the space."""
    schema = parameters(SweepSettings)
    values, origins = {}, {}
    for binding in bindings:
        if binding.section != SECTION or not binding.parameter:
            continue
        name, key = binding.name, binding.parameter
        if binding.scope or key not in schema:
            known = [f"{SECTION}.{key}" for key in schema]
            raise InputError(f"{binding.origin}: {unknown_name('parameter', name, known)}")
        with blamed_on(f"{binding.origin}: {name}"):
            values[key] = convert(follow_macro(binding.value, bindings), schema[key].hint)
            origins[key] = binding.origin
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
