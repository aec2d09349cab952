"""Schedules, and the stages and clients that a run can have."""

from gameagents.config.scopes import Client, Stage
from gameagents.schedules import Cosine, Linear, Piecewise, Rate, Schedule, rate_at

__all__ = ["Client", "Cosine", "Linear", "Piecewise", "Rate", "Schedule", "Stage", "rate_at"]
