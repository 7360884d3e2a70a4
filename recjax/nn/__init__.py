"""Flax Linen modules. They take gathered rows, so the tables stay outside and update sparsely."""

from recjax.nn.transformer import Transformer, visible

__all__ = ["Transformer", "visible"]
