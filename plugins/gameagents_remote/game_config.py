"""Resolves only the game's part of a config. The other parts would import torch."""

from collections.abc import Sequence
from pathlib import Path

from gameagents.components import Learner
from gameagents.config.bindings import Binding, GinReader
from gameagents.config.job import named, read_settings
from gameagents.config.resolution import Config
from gameagents.config.schema import PARTS
from gameagents.config.sections import SECTIONS
from gameagents.errors import InputError
from gameagents.registry import Registry


class _GameConfig(Config):
    def _without_alias(self, binding: Binding) -> list[Binding]:
        registry = self.registry
        others = {*SECTIONS, *PARTS, *registry.models, *registry.learners, "model", "learner"}
        others |= {game.gin_name for game in registry.games.values()}
        is_own = binding.section == self.game.gin_name or _chooses_game(binding)
        if is_own or binding.section not in others:
            return [binding]
        if binding.origin.startswith("--bind"):
            raise InputError(
                f"{binding.origin}: a server takes only its game's settings, {self.game.gin_name}.*. "
                "Give the others to the trainer."
            )
        return []

    def _wrapped_learner(self, parameter: str) -> Learner:
        return self.learner

    def _fill(self, name: str) -> None:
        if name in ("run", "env") or name == self.game.gin_name:
            super()._fill(name)


def _chooses_game(binding: Binding) -> bool:
    return (binding.section, binding.parameter) == ("run", "game")


def configure_game(
    registry: Registry, gin: Sequence[str], settings: Sequence[str], game: str | None
) -> Config:
    """The game gets the settings that `gameagents run` would give it with the same arguments."""
    reader = GinReader(registry.configs())
    filed = [binding for file in gin for binding in reader.read_file(Path(file))]
    bindings = [*filed, *read_settings(settings, registry), *named(game=game)]
    config = _GameConfig(bindings, registry)
    if config.game.config is None or any(map(_chooses_game, filed)):
        return config
    return _GameConfig([*reader.read_file(config.game.config), *bindings], registry)
