"""Runs parts of a job in other processes, on this machine or on a Ray cluster."""
