"""Hands settings to the functions and classes that users have marked with `@gin.configurable`.

gin keeps their bindings in a global store, so each config puts its own there while it is in use. In a
config, a reference to one of them, or to a `gin.constant`, is {"@gin": its gin text}.
"""

import inspect
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gameagents.errors import InputError
from gameagents.registry import MODULE_PREFIX, module_name

REFERENCE_KEY = "@gin"
_bound: dict[str, Any] = {}
"""What is in gin's store on our behalf. A user's own `gin.parse_config` is left alone."""


def has_reference(value: Any) -> bool:
    if isinstance(value, Mapping):
        return REFERENCE_KEY in value or any(map(has_reference, value.values()))
    return isinstance(value, list | tuple) and any(map(has_reference, value))


def is_required(default: Any) -> bool:
    return "gin" in sys.modules and default is sys.modules["gin"].REQUIRED


def is_constant(name: str) -> bool:
    return "gin" in sys.modules and bool(sys.modules["gin"].config._CONSTANTS.matching_selectors(name))


@dataclass(frozen=True)
class Configurables:
    plugin_files: Sequence[Path]
    bindings: Mapping[str, Any] = field(default_factory=dict)
    """By "scope/name.parameter"."""

    def shortened(self, name: str) -> str:
        """A plugin file is not imported under its own name, so that is dropped."""
        module, _, rest = name.partition(".")
        return rest if rest and module in [path.stem for path in self.plugin_files] else name

    def selector(self, name: str) -> str | None:
        """Its full name in gin, if it has one. Files that only other runs have loaded do not count."""
        if "gin" not in sys.modules:
            return None
        own = tuple(map(module_name, self.plugin_files))
        known = sys.modules["gin"].config._REGISTRY.matching_selectors(self.shortened(name))
        matches = [m for m in known if m.startswith(own) or not m.startswith((MODULE_PREFIX, "gin."))]
        if len(matches) > 1:
            raise InputError(f"{name!r} could be any of {', '.join(sorted(matches))}")
        return next(iter(matches), None)

    def target(self, name: str) -> Callable[..., Any]:
        return inspect.unwrap(sys.modules["gin"].config._REGISTRY[self._full(name)].wrapped)

    def check(self, key: str) -> None:
        try:
            sys.modules["gin"].config.ParsedBindingKey.parse(self._full_key(key))
        except ValueError as error:
            raise InputError(f"{key}: {str(error).splitlines()[0]}") from None

    def evaluated(self, value: Any) -> Any:
        """With each reference replaced by its function, or with `()` by that function's result."""
        with self.bound():
            try:
                return self._converted(value, lambda reference: reference.__deepcopy__({}))
            except (RuntimeError, TypeError) as error:
                raise InputError(str(error).splitlines()[0]) from None

    def bind(self) -> None:
        """Until another config does."""
        _replace_bound({self._full_key(key): self._converted(value) for key, value in self.bindings.items()})

    @contextmanager
    def bound(self) -> Iterator[None]:
        before = dict(_bound)
        self.bind()
        try:
            yield
        finally:
            _replace_bound(before)

    def _full(self, scoped_name: str) -> str:
        scope, slash, name = scoped_name.rpartition("/")
        if (selector := self.selector(name)) is None:
            raise InputError(f"no @gin.configurable is called {name!r}. Give its file with --plugin FILE.py.")
        return scope + slash + selector

    def _full_key(self, key: str) -> str:
        name, _, parameter = key.rpartition(".")
        return f"{self._full(name)}.{parameter}"

    def _converted(self, value: Any, use: Callable[[Any], Any] = lambda reference: reference) -> Any:
        if isinstance(value, list | tuple):
            return type(value)(self._converted(item, use) for item in value)
        if not isinstance(value, Mapping):
            return value
        if REFERENCE_KEY not in value:
            return {key: self._converted(item, use) for key, item in value.items()}
        import gin

        if (text := str(value[REFERENCE_KEY])).startswith("%") and is_constant(text[1:]):
            return gin.query_parameter(text[1:])
        name = self._full(text[1:].removesuffix("()"))
        return use(gin.config.ConfigurableReference(name, evaluate=text.endswith("()")))


def _replace_bound(bindings: dict[str, Any]) -> None:
    if not (bindings or _bound):
        return
    import gin

    with gin.unlock_config():
        for key in map(gin.config.ParsedBindingKey.parse, _bound):  # gin can only clear all or nothing
            gin.config._CONFIG.get(key.config_key, {}).pop(key.arg_name, None)
        for name, value in bindings.items():
            gin.bind_parameter(name, value)
    _bound.clear()
    _bound.update(bindings)
