"""Resolves bindings, once, into the checked plain values that runs use and store."""

import inspect
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any

from gameagents.components import Game, Launch, Learner, Target, resolve
from gameagents.config.bindings import Binding, from_mapping
from gameagents.config.configurables import Configurables, has_reference
from gameagents.config.expansion import Expander
from gameagents.config.foreign_names import rows_for
from gameagents.config.schema import (
    PART_KEY,
    PARTS,
    REQUIRED,
    Parameter,
    as_given,
    convert,
    game_parameters,
    parameters,
    plain,
)
from gameagents.config.scopes import Scope
from gameagents.config.sections import SECTIONS, EnvSettings, RunSettings
from gameagents.errors import InputError, blamed_on, unknown_name
from gameagents.registry import Registry


class Config:
    """Every setting of one run, defaults included, as JSON values. Later bindings win."""

    def __init__(self, bindings: Iterable[Binding], registry: Registry) -> None:
        self.registry = registry
        self.values: dict[str, dict[str, Any]] = {}
        self._schemas: dict[str, dict[str, Parameter]] = {}
        self._origins: dict[str, str] = {}

        self._configurables = Configurables(registry.plugin_files)
        expander = Expander(list(bindings), self._configurables)
        # Only `gameagents sweep` reads the settings of a sweep, so the same file also trains one run.
        self._bindings = [binding for binding in expander.settings() if binding.section != "sweep"]
        self._given = [binding for binding in self._bindings if not binding.scope]
        self._scoped_origins = expander.origins
        self._fill("run")
        self.run: RunSettings = self.section("run")
        with self._blame("run.game"):
            self.game: Game = registry.game(self.run.game)
        with self._blame("run.model"):
            self.model = registry.model(self.run.model)
        with self._blame("run.learner"):
            self.learner = self.inner_learner = registry.learner(self.run.learner)
        if self.learner.wraps is not None:
            self.inner_learner = self._wrapped_learner(self.learner.wraps)

        learners = dict.fromkeys([self.learner.name, self.inner_learner.name])
        chosen = [self.game.gin_name, self.model.name, *learners]
        if clashes := [name for name in chosen if [*chosen, *SECTIONS, *PARTS].count(name) > 1]:
            raise InputError(f"two things are called {clashes[0]!r} in gin. Rename one in its plugin.")
        self._bindings = [named for binding in self._bindings for named in self._without_alias(binding)]
        self._gather_configurables()
        for binding in self._bindings:
            self._check(binding)
        for name in [*SECTIONS, *chosen]:
            self._fill(name)
        expander.refuse_unused()
        self.env: EnvSettings = self.section("env")

    def reads(self, binding: Binding) -> bool:
        """False for a setting of a game, model, learner or reference that this config has not chosen."""
        section = self._meant_section(binding)
        if self._configurables.selector(section):
            return True
        if section in PARTS:
            return repr({PART_KEY: section})[1:-1] in repr(self.values)
        return section in self.values and binding.parameter in self._schema(section)

    def changed(self, bindings: Iterable[Binding]) -> "Config":
        return Config([*from_mapping(self.values, "the stored config"), *bindings], self.registry)

    def pin(self, name: str, **values: Any) -> None:
        """Store what was decided at start-up for some settings of a section, as if they had been given."""
        self.values[name].update(plain(values))
        self.run, self.env = self.section("run"), self.section("env")

    def derived(self, bindings: Iterable[Binding]) -> "Config":
        """Like `changed`, but a game or learner that they choose gets the bindings written for it."""
        stored = from_mapping(self.values, "")
        resolved = [replace(each, origin=self._origins.get(each.name, "by default")) for each in stored]
        derived = Config([*self._given, *resolved, *bindings], self.registry)
        derived._scoped_origins = self._scoped_origins
        return derived

    def as_written(self, bindings: Iterable[Binding]) -> "Config":
        """Like `derived`, but without what this config's game chose for the settings left open."""
        return Config([*self._given, *bindings], self.registry)

    def unwrapped(self) -> "Config":
        """With the learner that this one's learner drives, if it drives one."""
        if self.learner.wraps is None:
            return self
        return self.derived([Binding("run", "learner", self.inner_learner.name, self.learner.name)])

    def bindings_of(self, scope: Scope) -> list[Binding]:
        """What a stage or client changes, each with the place where it was written."""
        return [
            replace(binding, origin=self._scoped_origins.get((scope.name, setting), binding.origin))
            for setting, value in scope.settings.items()
            for binding in from_mapping({setting: value}, f"in {type(scope).__name__.lower()} {scope.name!r}")
        ]

    def __reduce__(self) -> tuple[Any, ...]:
        """For worker processes. No file holds a pickle."""
        return _rebuilt, (self.values, self.registry.plugins)

    def settings(self, name: str) -> dict[str, Any]:
        """The keyword arguments for the game, model or learner with this gin name."""
        schema = self._schema(name)
        # A default is passed on as its author wrote it, even where it departs from the annotation.
        settings = {
            key: schema[key].default if _is_default(value, schema[key]) else convert(value, schema[key].hint)
            for key, value in self.values[name].items()
        }
        for key in filter(lambda key: has_reference(self.values[name][key]), settings):
            with self._blame(f"{name}.{key}"):
                settings[key] = self.configurables.evaluated(settings[key])
        return settings

    @property
    def configurables(self) -> Configurables:
        return replace(self._configurables, bindings=as_given(self.values.get("gin", {}).get("bindings", {})))

    def section(self, name: str) -> Any:
        """The dataclass of a section of the core."""
        return resolve(SECTIONS[name])(**self.settings(name))

    @cached_property
    def launch(self) -> Launch:
        """Let the game check and pin its settings, and keep the pinned ones."""
        settings = self.settings(self.game.gin_name)
        if self.game.prepare is None:
            return Launch(settings=settings)
        with self.located(), self.configurables.bound():
            prepared = resolve(self.game.prepare)(*self.game.args, **settings)
            launch: Launch = prepared if isinstance(prepared, Launch) else prepared.launch()
        written = self.values[self.game.gin_name]
        referring = {key: value for key, value in written.items() if has_reference(value)}
        self.values[self.game.gin_name] = plain({**launch.settings, **referring})
        return launch

    @contextmanager
    def located(self) -> Iterator[None]:
        """Put file and line before an `InputError` whose message starts with a setting's name."""
        try:
            yield
        except InputError as error:
            setting = str(error).partition(" ")[0].rstrip(":")
            if setting not in self._origins:
                raise
            raise InputError(f"{self._origins[setting]}: {error}") from None

    @property
    def signals(self) -> tuple[str, ...]:
        return (*self.game.signals, *self.env.signals)

    @property
    def needs_consent(self) -> bool:
        return bool(self.game.needs_consent and resolve(self.game.needs_consent)(*self.game.args))

    def refuse_without_consent(self, source: object) -> None:
        """Call this where the game was chosen by a stored file, and not by the user."""
        game = self.game
        if self.needs_consent:
            raise InputError(
                f"{source} names the game {game.name!r}, which would import code or connect to an address. "
                "If you trust it, give that id yourself with --game."
            )

    def to_gin(self) -> str:
        sections = (
            {f"{name}.{key}": value for key, value in own.items()} if name != "gin" else own["bindings"]
            for name, own in self.values.items()
        )
        texts = ("".join(f"{key} = {as_given(value)!r}\n" for key, value in own.items()) for own in sections)
        return "\n".join(filter(None, texts))

    def _gather_configurables(self) -> None:
        """Turn the bindings of users' own `@gin.configurable`s into the one setting `gin.bindings`."""
        gathered: dict[str, Any] = {}
        others = []
        for binding in self._bindings:
            if binding.name == "gin.bindings":
                gathered |= self._check(binding)
            elif binding.section in self._names() or not self._configurables.selector(binding.section):
                others.append(binding)
            elif not binding.scope and (owner := self._chosen_as(binding.section)):
                others.append(replace(binding, section=owner))  # as we pass all its settings ourselves
            else:
                name = replace(binding, section=self._configurables.shortened(binding.section)).name
                with blamed_on(binding.origin):
                    self._configurables.check(name)
                    gathered[name] = plain(binding.value, keep_tuples=True)
        self._bindings = [*others, Binding("gin", "bindings", gathered, "the config")]

    def _chosen_as(self, configurable: str) -> str | None:
        """The gin name of the run's game, model or learner, if this configurable builds it."""
        target = self._configurables.target(configurable)
        builders = {
            self.game.gin_name: self.game.prepare or self.game.env or self.game.vector_env,
            self.model.name: self.model.build,
            self.inner_learner.name: self.inner_learner.build,
        }
        return next((n for n, own in builders.items() if inspect.unwrap(load_target(own, n)) is target), None)

    def _names(self) -> list[str]:
        games = [game.gin_name for game in self.registry.games.values()]
        return [*SECTIONS, *PARTS, *games, *self.registry.models, *self.registry.learners, "learner", "model"]

    def _blame(self, setting: str, origin: str | None = None) -> AbstractContextManager[None]:
        return blamed_on(f"{origin or self._origins.get(setting, 'by default')}: {setting}")

    def _wrapped_learner(self, parameter: str) -> Learner:
        self._fill(self.learner.name)
        with self._blame(f"{self.learner.name}.{parameter}"):
            inner = self.registry.learner(self.values[self.learner.name][parameter])
            if inner.wraps is not None:
                raise InputError(f"{inner.name!r} drives another learner itself")
        return inner

    def _meant_section(self, binding: Binding) -> str:
        """`learner.x` and `model.x` mean the chosen one. As in gin, so does `ppo.x` for a user's subclass."""
        learner, section = self.inner_learner, binding.section
        is_users = self.registry.suppliers["learners", learner.name] != "builtin"
        if is_users and section in self.registry.learners:
            base, own = resolve(self.registry.learners[section].build), resolve(learner.build)
            if base in getattr(own, "__mro__", ()) and binding.parameter in self._schema(learner.name):
                return learner.name
        return {"learner": learner.name, "model": self.model.name}.get(section, section)

    def _without_alias(self, binding: Binding) -> list[Binding]:
        chosen = self._meant_section(binding)
        if chosen == binding.section or binding.parameter in self._schema(chosen):
            return [replace(binding, section=chosen)]
        known = {key for name in getattr(self.registry, f"{binding.section}s") for key in self._schema(name)}
        if binding.parameter not in known:
            complaint = unknown_name(f"{binding.section} parameter", binding.parameter, known)
            raise InputError(f"{binding.origin}: {self._hint_from_abroad(binding) or complaint}")
        return []

    def _check(self, binding: Binding) -> Any:
        setting = f"{binding.section}.{binding.parameter}"
        try:
            schema = self._schema(binding.section)
            if binding.parameter not in schema:
                known = [f"{binding.section}.{key}" for key in schema]
                raise InputError(unknown_name("parameter", setting, known))
        except InputError as error:
            raise InputError(f"{binding.origin}: {self._hint_from_abroad(binding) or error}") from None
        with self._blame(setting, binding.origin):
            value, parameter = plain(binding.value), schema[binding.parameter]
            if setting == "run.game" and type(value) is int:
                value = str(value)
            if _is_default(value, parameter):
                return value
            if isinstance(value, dict) and PART_KEY in value and setting in ("run.model", "run.learner"):
                value = value[PART_KEY]
            elif setting != "run.game":
                value = plain(binding.value, keep_tuples=True)
            return plain(convert(value, parameter.hint))

    def _hint_from_abroad(self, binding: Binding) -> str | None:
        """For an unknown setting written as in another library, such as ppo.gamma or ACAgent.discount."""
        learner = getattr(self, "inner_learner", None)  # which is not known while `run` is read
        for row in rows_for(binding.parameter):
            section, _, parameter = row.ours.partition(".")
            if section == "learner" and learner is not None:
                section = learner.name
            if section != "learner" and section in self._names() and parameter in self._schema(section):
                hint = f"Did you mean '{section}.{parameter}'? {row.note}".strip()
                return f"unknown setting {binding.name!r}. {hint}"
        return None

    def _fill(self, name: str) -> None:
        schema = self._schema(name)
        values = {key: plain(item.default) for key, item in schema.items() if _is_storable(item.default)}
        for binding in self._bindings:
            if binding.section == name and not binding.scope:
                values[binding.parameter] = self._check(binding)
                self._origins[f"{name}.{binding.parameter}"] = binding.origin
        if missing := [key for key, item in schema.items() if item.default is REQUIRED and key not in values]:
            hint = " Give --gin FILE or --game ID; `gameagents list` shows both." if name == "run" else ""
            raise InputError(f"{name}.{missing[0]} is not set.{hint}")
        self.values[name] = {key: values[key] for key in schema if key in values}

    def _schema(self, name: str) -> dict[str, Parameter]:
        if name not in self._schemas:
            self._schemas[name] = self._find_schema(name)
        return self._schemas[name]

    def _find_schema(self, name: str) -> dict[str, Parameter]:
        if name in SECTIONS or name in PARTS:
            return parameters(resolve((SECTIONS | PARTS)[name]))
        games = {game.gin_name: game for game in [*reversed(self.registry.games.values()), self.game]}
        if name in games and name not in (self.model.name, self.learner.name):
            game = games[name]
            positional = len(game.args) + game.name.endswith("/*")
            return game_parameters(load_target(game.prepare or game.env or game.vector_env, name), positional)
        if name in self.registry.models and name != self.learner.name:
            return parameters(load_target(self.registry.models[name].build, name), 2)
        if name in self.registry.learners:
            return parameters(load_target(self.registry.learners[name].build, name), 1)
        raise InputError(unknown_name("name", name, self._names()))


def _rebuilt(values: dict[str, dict[str, Any]], plugins: list[object]) -> Config:
    return Config(from_mapping(values, "the run's config"), Registry(plugins))


def load_target(target: Target | None, name: str) -> Callable[..., Any]:
    assert target is not None
    try:
        return resolve(target)
    except (ImportError, AttributeError) as error:
        raise InputError(f"the plugin code for {name!r} cannot be loaded: {error}") from error


def _is_storable(value: Any) -> bool:
    try:
        plain(value)
    except InputError:
        return False
    return True


def _is_default(value: Any, parameter: Parameter) -> bool:
    return _is_storable(parameter.default) and repr(plain(parameter.default)) == repr(value)
