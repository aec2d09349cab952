"""Extraterrestrial Marauders, and an adapter for any other pycolab game."""

from gameagents_marauders.adapter import PycolabEnv
from gameagents_marauders.compat import import_game

__all__ = ["PycolabEnv", "import_game"]
