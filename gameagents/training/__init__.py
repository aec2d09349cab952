"""The one training loop, with its schedules and metrics."""

from gameagents.config.scopes import Client, Stage
from gameagents.training.schedules import Cosine, Linear, Piecewise, Rate, rate_at

__all__ = ["Client", "Cosine", "Linear", "Piecewise", "Rate", "Stage", "rate_at"]
