"""Replaces macros by their last definitions, and references by {"@": name, **settings}."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from gameagents.config.bindings import REQUIRED_MACRO, Binding, Macro, Reference
from gameagents.config.configurables import REFERENCE_KEY, Configurables, is_constant
from gameagents.config.schema import PART_KEY, PARTS, parameters
from gameagents.config.sections import RunSettings
from gameagents.errors import InputError, unknown_name

_MAX_EXPANDED_ITEMS = 1_000_000
_SCOPES = ("stage", "client")
"""The parts that gather the other bindings of their scope."""
_LISTS_OF_SCOPES = (("curriculum", "stages"), ("federated", "clients"))

_Path = tuple[Macro | Reference, ...]


def _holds_scopes(binding: Binding) -> bool:
    return binding.section == "sweep" or (binding.section, binding.parameter) in _LISTS_OF_SCOPES


def _is_overridden(binding: Binding, later: Sequence[Binding]) -> bool:
    same = (other for other in later if (other.scope, other.parameter) == (binding.scope, binding.parameter))
    pairs = ({other.section, binding.section} for other in same)
    return any(len(sections) == 1 or sections & {"learner", "model"} for sections in pairs)


class Expander:
    def __init__(self, bindings: Sequence[Binding], configurables: Configurables) -> None:
        self._bindings = [
            binding
            for index, binding in enumerate(bindings)
            if binding.parameter
            and not (binding.value is REQUIRED_MACRO and _is_overridden(binding, bindings[index + 1 :]))
        ]
        self._macros = {binding.name: binding for binding in bindings if not binding.parameter}
        self._configurables = configurables
        self._used_macros: set[str] = set()
        self._used_scopes = {""}
        self._gathered_scopes = {""}
        self._items = 0
        self.origins: dict[tuple[str, str], str] = {}
        """Where each setting of a stage or client was written, by scope and setting."""

    def settings(self) -> list[Binding]:
        return [replace(each, value=self._expand(each.value, each, ())) for each in self._bindings]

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
            is_part = binding.section in PARTS
            if binding.scope not in (self._used_scopes if is_part else self._gathered_scopes) and (
                is_part or not self._configurables.selector(binding.section)
            ):
                names = [binding.section] if is_part else _SCOPES
                references = " or ".join(f"@{binding.scope}/{name}()" for name in names)
                raise InputError(f"{binding.origin}: nothing refers to {references}, so this has no effect")

    def _expand(self, value: Any, within: Binding, path: _Path, scope: str = "") -> Any:
        """As in gin, a reference without a scope of its own is in the `scope` of the stage or client."""
        self._items += 1
        if self._items > _MAX_EXPANDED_ITEMS or len(path) > 50:
            raise InputError(f"{within.origin}: macros and references nest too deeply, or in a circle")
        if isinstance(value, list | tuple):
            items = [self._expand(item, within, path, scope) for item in value]
            return tuple(items) if isinstance(value, tuple) else items
        if isinstance(value, Mapping):
            return {key: self._expand(item, within, path, scope) for key, item in value.items()}
        if value is REQUIRED_MACRO:
            name = path[-1].name if path and isinstance(path[-1], Macro) else within.name
            raise InputError(f"{within.origin}: {name} is {value}. Set it in a later file, or with --bind.")
        if isinstance(value, Macro):
            if value.name not in self._macros and is_constant(value.name):
                return {REFERENCE_KEY: repr(value)}
            if value.name not in self._macros:
                raise InputError(f"{within.origin}: {unknown_name('macro', value.name, self._macros)}")
            self._used_macros.add(value.name)
            return self._expand(self._macros[value.name].value, within, (*path, value), scope)
        if isinstance(value, Reference):
            if value.name not in PARTS and self._configurables.selector(value.name):
                return {REFERENCE_KEY: repr(replace(value, name=self._configurables.shortened(value.name)))}
            if value.name in _SCOPES and not _holds_scopes(within):
                raise InputError(f"{within.origin}: @{value.name}() belongs in a list of {value.name}s")
            reference = value if value.name in _SCOPES else replace(value, scope=value.scope or scope)
            return {PART_KEY: value.name, **self._part_settings(reference, (*path, value))}
        return value

    def _part_settings(self, reference: Reference, path: _Path) -> dict[str, Any]:
        # As in gin, @a/b/name() takes the bindings of name, then of a/name, then of a/b/name.
        pieces = reference.scope.split("/")
        scopes = list(dict.fromkeys("/".join(pieces[:length]) for length in range(len(pieces) + 1)))
        if reference.name not in PARTS:
            return {}
        self._used_scopes.update(scopes)
        bindings = [binding for scope in scopes for binding in self._bindings if binding.scope == scope]
        of_part = [binding for binding in bindings if binding.section == reference.name]
        own = {binding.parameter: self._expand(binding.value, binding, path) for binding in of_part}
        if reference.name not in _SCOPES:
            return own
        self._gathered_scopes.update(scopes)
        name = own.get("name", reference.scope)
        for binding in filter(_holds_scopes, bindings):
            if binding.scope and (reference.name, binding.section) != ("stage", "federated"):
                setting = f"{binding.section}.{binding.parameter}"
                raise InputError(f"{binding.origin}: a {reference.name} cannot set {setting}")
        gathered = self._gathered(bindings, reference.scope, str(name), path)
        return {"name": name, "settings": gathered, **own}

    def _gathered(self, bindings: list[Binding], scope: str, name: str, path: _Path) -> dict[str, Any]:
        """A scope's own bindings, and those of the run whose references it changes."""
        own = [b for b in bindings if b.section not in PARTS and (b.scope or not _holds_scopes(b))]
        values = [(binding, self._expand(binding.value, binding, path, scope)) for binding in own]
        # By parameter alone, as `learner.x` and `ppo.x` must keep their order.
        of_run = [(binding, value) for binding, value in values if not binding.scope]
        changed = {b.parameter for b, value in of_run if value != self._expand(b.value, b, path)}
        settings: dict[str, Any] = {}
        for binding, value in values:
            if binding.scope or binding.parameter in changed:
                setting = f"{binding.section}.{binding.parameter}"
                settings.pop(setting, None)
                settings[setting], self.origins[name, setting] = value, binding.origin
        return settings
