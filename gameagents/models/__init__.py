"""Networks. A model builder gives a trunk; the core adds the recurrent core and the heads."""

from gameagents.models.encoding import FeatureEncoder
from gameagents.models.features import Features

__all__ = ["FeatureEncoder", "Features"]
