"""The attention between an id's vector and its content's (Shi et al. 2018)."""

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp


class Attention(nn.Module):
    """Rates each vector by e(x) = h . tanh(W x + b).

    Attributes:
        size: The rows of W.
    """

    size: int = 16

    @nn.compact
    def __call__(self, ids: jax.Array, content: jax.Array) -> jax.Array:
        """e(ids) - e(content), `[...]`, whose sigmoid is the ids' share of the softmax."""
        chex.assert_equal_shape([ids, content])
        layer = nn.Dense(self.size, kernel_init=nn.initializers.normal(0.1))
        h = self.param("h", nn.initializers.normal(0.1), (self.size,), jnp.float32)
        return jnp.sum((jnp.tanh(layer(ids)) - jnp.tanh(layer(content))) * h, axis=-1)
