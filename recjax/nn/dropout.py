"""Dropout at a rate that may be traced. `nn.Dropout` branches on its rate, so it cannot be."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp


def dropped(module: nn.Module, x: jax.Array, rate: Any) -> jax.Array:
    """`x` after dropout with the module's `"dropout"` key; `x` itself if the rate is `None`."""
    if rate is None:
        return x
    kept = jax.random.uniform(module.make_rng("dropout"), x.shape, jnp.float32) >= rate
    return jnp.where(kept, x * (1 / (1 - rate)), 0)
