"""The back end that drives the real game through pysc2."""
