"""The batched, compiled simulator. Its engine knows no map by name and does not import pysc2."""
