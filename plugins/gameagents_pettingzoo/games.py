"""Finds games in PettingZoo's registry."""

import importlib
import importlib.util
from collections.abc import Mapping
from typing import Any, Literal

import gymnasium

from gameagents import InputError, Launch
from gameagents.errors import unknown_name

_INSTALL = "In a clone of gameagents, run: pip install '.[pettingzoo]'"


def require_pettingzoo() -> None:
    if importlib.util.find_spec("pettingzoo") is None:
        raise InputError(f"PettingZoo is not installed. {_INSTALL}")


def prepare(
    name: str, *, api: Literal["auto", "aec", "parallel"] = "auto", kwargs: Mapping[str, Any] | None = None
) -> Launch:
    """'auto' takes the parallel interface where the game has one. `kwargs` go to the game."""
    has_parallel = name in _registered("parallel", name)
    if name not in (known := _registered("aec", name)) and not has_parallel:
        raise InputError(f"run.game: {unknown_name('PettingZoo game', name, known)}")
    if api == "parallel" and not has_parallel:
        raise InputError(f"pettingzoo.api: {name} is played in turns, and has no parallel interface")
    chosen = api if api != "auto" else "parallel" if has_parallel else "aec"
    return Launch(settings={"api": chosen, "kwargs": kwargs})


def make(name: str, *, render_mode: str | None = None, **settings: Any) -> gymnasium.Env:
    settings = dict(prepare(name, **settings).settings)
    from gameagents_pettingzoo.adapter import from_pettingzoo

    spec = _registered(settings["api"], name)[name]
    try:
        env = spec.make(**{"render_mode": render_mode, **(settings["kwargs"] or {})})
    except ImportError as error:
        family = name.partition(".")[0]
        raise InputError(
            f"{name} needs more of PettingZoo ({error}). Run: pip install 'pettingzoo[{family}]'"
        ) from None
    except (TypeError, AssertionError, ValueError) as error:
        if not settings["kwargs"]:
            raise
        raise InputError(f"pettingzoo.kwargs: {name} refuses them: {error}") from None
    return from_pettingzoo(env)


def _registered(api: str, wanted: str) -> dict[str, Any]:
    """By names like "classic.chess_v6". MPE is a package of its own, which registers as it is imported."""
    require_pettingzoo()
    if wanted.startswith("mpe"):
        if importlib.util.find_spec("mpe2") is None:
            raise InputError(f"the MPE games are in the package mpe2, which is not installed. {_INSTALL}")
        importlib.import_module("mpe2")
    registry = getattr(importlib.import_module("pettingzoo"), f"{api}_registry")
    return {key.replace("/", ".").replace("-v", "_v"): spec for key, spec in registry.items()}
