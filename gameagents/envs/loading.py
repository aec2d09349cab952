"""Loads a game with its settings, and without the rest of a config, which would import torch."""

from collections.abc import Iterable

import gymnasium

from gameagents.components import Learner, labelled
from gameagents.config.bindings import Binding
from gameagents.config.job import GinFiles, Settings, layer
from gameagents.config.resolution import Config
from gameagents.envs.launch import env_maker
from gameagents.errors import InputError
from gameagents.registry import PluginSource, Registry


class _GameConfig(Config):
    def _without_alias(self, binding: Binding) -> list[Binding]:
        is_own = binding.section == self.game.gin_name or _chooses_game(binding)
        if is_own or binding.section not in self._names():
            return [binding]
        if binding.origin.startswith("--bind"):
            raise InputError(
                f"{binding.origin}: this takes only its game's settings, {self.game.gin_name}.*. "
                "Give the others to the trainer."
            )
        return []

    def _wrapped_learner(self, parameter: str) -> Learner:
        return self.learner

    def _fill(self, name: str) -> None:
        if name in ("run", "env", "gin") or name == self.game.gin_name:
            super()._fill(name)


def _chooses_game(binding: Binding) -> bool:
    return binding.name == "run.game"


class LoadedGame:
    """A game with the settings that `gameagents run` would give it with the same arguments.

    `game` is its `Game`, `launch` its `Launch`, `settings` are JSON values, and `label` names its back end.
    """

    def __init__(
        self,
        game: str | None = None,
        gin: GinFiles = (),
        settings: Settings | None = None,
        plugins: Iterable[PluginSource] = (),
    ) -> None:
        registry = Registry(plugins)
        self._config = config = _GameConfig(layer(registry, gin, settings, _GameConfig, game=game), registry)
        self.game, self.launch = config.game, config.launch
        self.settings = config.values[config.game.gin_name]
        self.label = labelled(config.game.name, config.launch.backend)

    def make(self, render_mode: str | None = None) -> gymnasium.Env:
        """A new environment of it."""
        with self._config.located():
            return env_maker(self._config, render_mode)()
