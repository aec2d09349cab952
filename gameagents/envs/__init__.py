"""Environments. Game plugins need only the names exported here."""

from gameagents.envs.batched import BatchedEnv, SingleEnv

__all__ = ["BatchedEnv", "SingleEnv"]
