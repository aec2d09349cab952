"""The one training loop, with its schedules and metrics."""

from gameagents.training.schedules import Cosine, Linear, Piecewise, Rate, rate_at

__all__ = ["Cosine", "Linear", "Piecewise", "Rate", "rate_at"]
