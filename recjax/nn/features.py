"""From feature values to vectors."""

from typing import Any, NamedTuple

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp

from recjax.nn.dropout import dropped


class Bag(NamedTuple):
    """Something for each feature of n users or items: its value, its row or its vector.

    Attributes:
        common: For the c features that many have. Values are `[n, c]`, vectors `[c, d]`.
        rare: For up to w others of each. Values are `[n, w]`, 0 as padding; vectors `[n, w, d]`.
    """

    common: Any
    rare: Any


class FeatureEmbedding(nn.Module):
    """The sum of the features' vectors, each times its value. It has no weights of its own.

    Embedding each field, concatenating and applying a dense layer is such a sum too.
    """

    def __call__(self, vectors: Bag, values: Bag, dropout: Any = None) -> jax.Array:
        """The sums, `[n, d]`. `dropout` applies to rare features, which identify their owners."""
        chex.assert_shape(vectors.rare, (*values.rare.shape, vectors.common.shape[-1]))
        rare = dropped(self, values.rare, dropout)
        return values.common @ vectors.common + jnp.sum(rare[..., None] * vectors.rare, axis=-2)


class Layers(nn.Module):
    """A ReLU network whose first layer's product is given, as a `FeatureEmbedding` gives it.

    Attributes:
        sizes: The widths of the layers after that one. The last is linear.
        gain: How large the last layer starts.
    """

    sizes: tuple[int, ...]
    gain: float = 1.0

    @nn.compact
    def __call__(self, x: jax.Array, dropout: Any = None) -> jax.Array:
        x += self.param("bias", nn.initializers.zeros, x.shape[-1:], jnp.float32)
        for number, size in enumerate(self.sizes, 1):
            variance = self.gain**2 if number == len(self.sizes) else 2.0
            start = nn.initializers.variance_scaling(variance, "fan_in", "uniform")
            x = nn.Dense(size, kernel_init=start)(dropped(self, nn.relu(x), dropout))
        return x
