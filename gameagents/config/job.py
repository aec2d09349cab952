"""Layers the sources of a config: files, then bindings, then named arguments."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from gameagents.config.bindings import Binding, GinReader, from_mapping
from gameagents.config.resolution import Config
from gameagents.registry import Registry

Settings = Mapping[str, Any] | Sequence[str] | str
"""{"ppo.epochs": 2}, or gin lines such as ["ppo.epochs = 2"]."""
GinFiles = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]

BUDGETS = ("steps", "minutes", "episodes")


def read_settings(settings: Settings | None, registry: Registry) -> list[Binding]:
    if isinstance(settings, Mapping):
        return from_mapping(settings, "in settings")
    reader = GinReader(registry.configs())
    lines = [settings] if isinstance(settings, str) else settings or ()
    return [binding for line in lines for binding in reader.read_bind(line)]


def named(cluster: str | None = None, **values: Any) -> list[Binding]:
    """Bindings for those of the named arguments that were given. All but `cluster` belong to `run`."""
    bindings = [Binding("run", key, value, f"--{key}") for key, value in values.items()]
    bindings.append(Binding("cluster", "address", cluster, "--cluster"))
    return [binding for binding in bindings if binding.value is not None]


def configure(
    registry: Registry, gin: GinFiles = (), settings: Settings | None = None, **flags: Any
) -> Config:
    """Resolve a new run."""
    return Config(layer(registry, gin, settings, **flags), registry)


def layer(
    registry: Registry,
    gin: GinFiles = (),
    settings: Settings | None = None,
    kind: type[Config] = Config,
    **flags: Any,
) -> list[Binding]:
    """All bindings, weakest first. Where no file chooses a game, the game's own config comes first."""
    reader = GinReader(registry.configs())
    files = [gin] if isinstance(gin, str | os.PathLike) else gin
    from_files = [binding for file in files for binding in reader.read_file(Path(file))]
    overrides = [*read_settings(settings, registry), *named(**flags)]

    if not any((binding.section, binding.parameter) == ("run", "game") for binding in from_files):
        # The other bindings may mean something only beside the game's config.
        choosing = [
            each for each in (*from_files, *overrides) if each.name == "run.game" or not each.parameter
        ]
        game = kind(choosing, registry).game
        if game.config is not None:
            from_files = [*reader.read_file(game.config, f"game {game.name!r}"), *from_files]
    # Someone who asks for ten minutes does not expect the file's step budget to end the run sooner.
    if any(flags.get(budget) is not None for budget in BUDGETS):
        from_files += [Binding("run", budget, None, "the command line") for budget in BUDGETS]
    return [*from_files, *overrides]
