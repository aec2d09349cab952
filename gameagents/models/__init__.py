"""Parts for a model. A model builder gives a trunk; the core adds the recurrent core and the heads."""

from gameagents.models.encoding import EntryEncoder, FeatureEncoder
from gameagents.models.features import Features
from gameagents.models.fully_conv import VectorInputs
from gameagents.models.heads import ValueHead
from gameagents.models.layers import dense, initialized, runs_compiled
from gameagents.models.levels import SkillNetwork
from gameagents.models.network import Network
from gameagents.models.recurrent import RecurrentCore
from gameagents.models.sparse_products import summed_rows

__all__ = [
    "EntryEncoder",
    "FeatureEncoder",
    "Features",
    "Network",
    "RecurrentCore",
    "SkillNetwork",
    "ValueHead",
    "VectorInputs",
    "dense",
    "initialized",
    "runs_compiled",
    "summed_rows",
]
