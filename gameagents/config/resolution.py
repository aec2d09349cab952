"""Resolves bindings, once, into the checked plain values that runs use and store."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from gameagents.components import Game, Launch, Target, resolve
from gameagents.config.bindings import Binding, Macro, Reference, from_mapping
from gameagents.config.schema import (
    PART_KEY,
    PARTS,
    REQUIRED,
    Parameter,
    convert,
    game_parameters,
    parameters,
    plain,
)
from gameagents.config.sections import SECTIONS, EnvSettings, RunSettings
from gameagents.errors import InputError, unknown_name
from gameagents.registry import Registry

_MAX_EXPANDED_ITEMS = 1_000_000


class Config:
    """Every setting of one run, defaults included, as JSON values. Later bindings win."""

    def __init__(self, bindings: Iterable[Binding], registry: Registry) -> None:
        self.registry = registry
        self.values: dict[str, dict[str, Any]] = {}
        self._schemas: dict[str, dict[str, Parameter]] = {}
        self._origins: dict[str, str] = {}

        expander = _Expander(list(bindings))
        self._bindings = expander.settings()
        self._fill("run")
        self.run: RunSettings = self.section("run")
        with self._blame("run.game"):
            self.game: Game = registry.game(self.run.game)
        with self._blame("run.model"):
            self.model = registry.model(self.run.model)
        with self._blame("run.learner"):
            self.learner = registry.learner(self.run.learner)

        chosen = [self.game.gin_name, self.model.name, self.learner.name]
        if clashes := [name for name in chosen if [*chosen, *SECTIONS, *PARTS].count(name) > 1]:
            raise InputError(f"two things are called {clashes[0]!r} in gin. Rename one in its plugin.")
        self._bindings = [named for binding in self._bindings for named in self._without_alias(binding)]
        for binding in self._bindings:
            self._check(binding)
        for name in [*SECTIONS, *chosen]:
            self._fill(name)
        expander.refuse_unused()
        self.env: EnvSettings = self.section("env")

    def changed(self, bindings: Iterable[Binding]) -> "Config":
        return Config([*from_mapping(self.values, "the stored config"), *bindings], self.registry)

    def settings(self, name: str) -> dict[str, Any]:
        """The keyword arguments for the game, model or learner with this gin name."""
        schema = self._schema(name)
        # A default is passed on as its author wrote it, even where it departs from the annotation.
        return {
            key: schema[key].default if _is_default(value, schema[key]) else convert(value, schema[key].hint)
            for key, value in self.values[name].items()
        }

    def section(self, name: str) -> Any:
        """The dataclass of a section of the core."""
        return resolve(SECTIONS[name])(**self.settings(name))

    @cached_property
    def launch(self) -> Launch:
        """Let the game check and pin its settings, and keep the pinned ones."""
        settings = self.settings(self.game.gin_name)
        if self.game.prepare is None:
            return Launch(settings=settings)
        with self.located():
            prepared = resolve(self.game.prepare)(*self.game.args, **settings)
            launch: Launch = prepared if isinstance(prepared, Launch) else prepared.launch()
        self.values[self.game.gin_name] = plain(launch.settings)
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

    def refuse_without_consent(self, source: object) -> None:
        """Call this where the game was chosen by a stored file, and not by the user."""
        game = self.game
        if game.needs_consent and resolve(game.needs_consent)(*game.args):
            raise InputError(
                f"{source} names the game {game.name!r}, which would import code or connect to an address. "
                "If you trust it, give that id yourself with --game."
            )

    def to_gin(self) -> str:
        return "\n".join(
            "".join(f"{name}.{key} = {value!r}\n" for key, value in section.items())
            for name, section in self.values.items()
            if section
        )

    @contextmanager
    def _blame(self, setting: str, origin: str | None = None) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            origin = origin or self._origins.get(setting, "by default")
            raise InputError(f"{origin}: {setting}: {error}") from None

    def _without_alias(self, binding: Binding) -> list[Binding]:
        """`learner.x` and `model.x` set x of whichever is chosen, if it has one."""
        if binding.section not in ("learner", "model"):
            return [binding]
        chosen = getattr(self, binding.section).name
        if binding.parameter in self._schema(chosen):
            return [Binding(chosen, binding.parameter, binding.value, binding.origin)]
        known = {key for name in getattr(self.registry, f"{binding.section}s") for key in self._schema(name)}
        if binding.parameter not in known:
            complaint = unknown_name(f"{binding.section} parameter", binding.parameter, known)
            raise InputError(f"{binding.origin}: {complaint}")
        return []

    def _check(self, binding: Binding) -> Any:
        setting = f"{binding.section}.{binding.parameter}"
        try:
            schema = self._schema(binding.section)
            if binding.parameter not in schema:
                known = [f"{binding.section}.{key}" for key in schema]
                raise InputError(unknown_name("parameter", setting, known))
        except InputError as error:
            raise InputError(f"{binding.origin}: {error}") from None
        with self._blame(setting, binding.origin):
            value, parameter = plain(binding.value), schema[binding.parameter]
            if setting == "run.game" and type(value) is int:
                value = str(value)
            if _is_default(value, parameter):
                return value
            if isinstance(value, dict) and PART_KEY in value and setting in ("run.model", "run.learner"):
                value = value[PART_KEY]
            return plain(convert(value, parameter.hint))

    def _fill(self, name: str) -> None:
        schema = self._schema(name)
        values = {key: plain(item.default) for key, item in schema.items() if _is_storable(item.default)}
        for binding in self._bindings:
            if binding.section == name:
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
        known = [
            *SECTIONS,
            *PARTS,
            *games,
            *self.registry.models,
            *self.registry.learners,
            "learner",
            "model",
        ]
        raise InputError(unknown_name("name", name, known))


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


class _Expander:
    """Replaces macros by their last definitions, and references by {"@": name, **settings}."""

    def __init__(self, bindings: Sequence[Binding]) -> None:
        self._bindings = [binding for binding in bindings if binding.parameter]
        self._macros = {
            f"{binding.scope}/{binding.section}".lstrip("/"): binding
            for binding in bindings
            if not binding.parameter
        }
        self._used_macros: set[str] = set()
        self._used_scopes = {""}
        self._items = 0

    def settings(self) -> list[Binding]:
        expanded = []
        for binding in self._bindings:
            value = self._expand(binding.value, binding, ())
            expanded.append(Binding(binding.section, binding.parameter, value, binding.origin, binding.scope))
        return expanded

    def refuse_unused(self) -> None:
        """What nothing refers to would be ignored in silence, and is nearly always a slip."""
        for name, binding in self._macros.items():
            if name not in self._used_macros and name in parameters(RunSettings):
                raise InputError(f"{binding.origin}: {name!r} sets nothing. Did you mean 'run.{name}'?")
            if name not in self._used_macros and binding.origin.startswith("--bind"):
                raise InputError(
                    f"{binding.origin}: no file uses the macro %{name}. Write name.parameter=value"
                )
        for binding in self._bindings:
            if binding.scope not in self._used_scopes:
                reference = f"@{binding.scope}/{binding.section}()"
                raise InputError(f"{binding.origin}: nothing refers to {reference}, so this has no effect")

    def _expand(self, value: Any, within: Binding, path: tuple[Macro | Reference, ...]) -> Any:
        self._items += 1
        if self._items > _MAX_EXPANDED_ITEMS or len(path) > 50:
            raise InputError(f"{within.origin}: macros and references nest too deeply, or in a circle")
        if isinstance(value, list | tuple):
            return [self._expand(item, within, path) for item in value]
        if isinstance(value, Mapping):
            return {key: self._expand(item, within, path) for key, item in value.items()}
        if isinstance(value, Macro):
            if value.name not in self._macros:
                raise InputError(f"{within.origin}: {unknown_name('macro', value.name, self._macros)}")
            self._used_macros.add(value.name)
            return self._expand(self._macros[value.name].value, within, (*path, value))
        if isinstance(value, Reference):
            return {PART_KEY: value.name, **self._part_settings(value, (*path, value))}
        return value

    def _part_settings(self, reference: Reference, path: tuple[Macro | Reference, ...]) -> dict[str, Any]:
        # As in gin, @a/b/name() takes the bindings of name, then of a/name, then of a/b/name.
        pieces = reference.scope.split("/")
        scopes = ["/".join(pieces[:length]) for length in range(len(pieces) + 1)]
        if reference.name not in PARTS:
            return {}
        self._used_scopes.update(scopes)
        return {
            binding.parameter: self._expand(binding.value, binding, path)
            for scope in scopes
            for binding in self._bindings
            if (binding.scope, binding.section) == (scope, reference.name)
        }
