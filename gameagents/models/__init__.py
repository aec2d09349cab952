"""Parts for a model. A model builder gives a trunk; the core adds the recurrent core and the heads."""

from gameagents.models.encoding import FeatureEncoder
from gameagents.models.features import Features
from gameagents.models.fully_conv import VectorInputs
from gameagents.models.heads import ValueHead
from gameagents.models.layers import dense, initialized, runs_compiled

__all__ = ["FeatureEncoder", "Features", "ValueHead", "VectorInputs", "dense", "initialized", "runs_compiled"]
