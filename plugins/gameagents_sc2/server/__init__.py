"""Speaks the game's protocol over the simulator, so that real pysc2 can drive it."""
