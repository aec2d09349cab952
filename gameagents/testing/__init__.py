"""Checks for plugin authors, as `gameagents plugin check` runs them."""

from gameagents.testing.conformance import check_game, examine_game

__all__ = ["check_game", "examine_game"]
