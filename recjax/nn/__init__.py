"""Flax Linen modules. They take gathered rows, so the tables stay outside and update sparsely."""

from recjax.nn.experts import Bilateral, Experts, Gate, Residual
from recjax.nn.features import Bag, FeatureEmbedding, Layers
from recjax.nn.fusion import Attention
from recjax.nn.transformer import Transformer, visible

__all__ = [
    "Attention",
    "Bag",
    "Bilateral",
    "Experts",
    "FeatureEmbedding",
    "Gate",
    "Layers",
    "Residual",
    "Transformer",
    "visible",
]
