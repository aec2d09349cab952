"""Blizzard's .SC2Replay files: described without the game, and played with it."""
