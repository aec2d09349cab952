"""Run folders, checkpoints and replay files. Nothing here is pickled."""
