"""The distribution over whole actions, and over one head."""

from gameagents.policy.distributions import MASKED_LOGIT, Categorical, Distribution, SquashedGaussian
from gameagents.policy.policy import Policy

__all__ = ["MASKED_LOGIT", "Categorical", "Distribution", "Policy", "SquashedGaussian"]
