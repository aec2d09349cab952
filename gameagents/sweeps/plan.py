"""What a sweep is to do, checked before anything starts: its settings, its space and each trial's config."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from gameagents.config.bindings import Binding, follow_macro, lines_of
from gameagents.config.job import BUDGETS
from gameagents.config.resolution import Config
from gameagents.config.scoping import pin_scopes, scoped_configs
from gameagents.errors import InputError, blamed_on, unknown_name
from gameagents.registry import Registry
from gameagents.sweeps.settings import SECTION, read_sweep_settings
from gameagents.sweeps.space import Choices, Dimension, Interval, Point, bind, read_dimension

_FIXED = {
    "game": "scores on different games cannot be compared",
    "seed": "every trial has the same seeds, as many as sweep.seeds",
}


class Plan:
    def __init__(
        self,
        bindings: Sequence[Binding],
        registry: Registry,
        vet: Callable[[Config], None] = lambda config: None,
    ) -> None:
        """`vet` may refuse any config, of a run, stage or client, before its game is touched."""
        self.address: str | None = Config(bindings, registry).section("cluster").address
        # Each run stays on the machine that it is given to.
        self.bindings = [binding for binding in bindings if binding.section != "cluster"]
        self.registry = registry
        self._vet = vet
        self.settings, origin = read_sweep_settings(bindings)
        self._origin = f"{origin}: sweep.space"
        self.base = self._resolve({})[0]
        if all(getattr(self.base.run, budget) is None for budget in BUDGETS):
            raise InputError(
                "each run of a sweep needs a budget. Give --steps or --minutes, or set run.steps."
            )
        self.space = self._read_space()
        self.space = {name: self._checked(name) for name in self.space}
        self.seeds = range(self.base.run.seed, self.base.run.seed + self.settings.seeds)
        points = math.prod(dimension.size for dimension in self.space.values())
        self.trials = int(min(self.settings.trials, points))  # The baseline comes on top of these.

    def values(self, point: Point) -> dict[str, Any]:
        return {name: self.space[name].value(drawn) for name, drawn in point.items()}

    def config(self, point: Point) -> Config:
        """With the game's settings checked and pinned, so that every node uses the same back end."""
        config = self._resolve(self.values(point))[0]
        if config.launch.backend != self.base.launch.backend:
            raise InputError(f"{self._origin}: scores on different back ends cannot be compared")
        pin_scopes(config)
        return config

    def _resolve(self, values: Mapping[str, Any]) -> list[Config]:
        """The run's config, and then those of its stages and clients."""
        chosen = [bind(name, value, self._origin) for name, value in values.items()]
        try:
            config = Config([*self.bindings, *chosen], self.registry)
            parts = [config, *scoped_configs(config)]
        except InputError as error:
            if not chosen or str(error).startswith(self._origin):
                raise
            # The complaint is about the line that uses a macro or a reference.
            raise InputError(f"{self._origin}: with {', '.join(lines_of(chosen))}: {error}") from None
        for part in parts:
            self._vet(part)
        return parts

    def _read_space(self) -> dict[str, Dimension]:
        space, follow = {}, partial(follow_macro, bindings=self.bindings)
        macros = [binding.name for binding in self.bindings if not binding.parameter]
        settings = [binding.name for binding in self.bindings if binding.parameter]
        for key, written in self.settings.space.items():
            with blamed_on(f"{self._origin}: {key!r}"):
                binding = bind(key, None, self._origin)
                name = binding.name
                if not binding.parameter and name not in macros:
                    nearest = [setting for setting in settings if setting.endswith(f".{name}")]
                    raise InputError(unknown_name("macro or setting", name, nearest or [*macros, *settings]))
                if binding.parameter and binding.section in (SECTION, "cluster"):
                    raise InputError("cannot be searched, as it is no setting of a run")
                space[name] = read_dimension(written, follow)
        return space

    def _checked(self, name: str) -> Dimension:
        """Try a dimension's values. A range of a setting that takes only whole numbers gets a step of 1."""
        dimension, others = self.space[name], self._where_it_matters(name)
        if isinstance(dimension, Interval) and dimension.may_be_whole:
            try:
                self._resolve({**others, name: dimension.examples[-1]})
            except InputError:
                dimension = replace(dimension, step=1)
        for value in dimension.examples:
            config = self._resolve({**others, name: value})[0]
            for key, reason in _FIXED.items():
                if getattr(config.run, key) != getattr(self.base.run, key):
                    raise InputError(f"{self._origin}: {name!r}: run.{key} cannot be searched: {reason}")
        return dimension

    def _where_it_matters(self, name: str) -> dict[str, Any]:
        """Choices for the other dimensions, such as a learner, with which this one changes the config."""
        dimension = self.space[name]
        examples = dimension.examples[:2] if isinstance(dimension, Interval) else dimension.examples
        for others in self._other_choices(name):
            configs = [[part.values for part in self._resolve({**others, name: value})] for value in examples]
            if len(configs) == 1 or any(config != configs[0] for config in configs):
                return others
        raise InputError(
            f"{self._origin}: {name!r}: all its values give the same run. It belongs to a learner, model, "
            "game or reference that is not in use, or something overrides it."
        )

    def _other_choices(self, name: str) -> Iterator[dict[str, Any]]:
        yield {}
        for other, dimension in self.space.items():
            if other != name and isinstance(dimension, Choices):
                yield from ({other: value} for value in dimension.values)
