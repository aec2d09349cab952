"""Trains through stages, with one model or with one for each."""
