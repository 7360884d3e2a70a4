"""The causal encoder of SASRec (Kang and McAuley 2018), on rows that pack several histories."""

from typing import Any

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from recjax.nn.dropout import dropped


def visible(places: jax.Array) -> jax.Array:
    """Which positions each position reads: itself and the earlier ones of its own history.

    Args:
        places: How many events of its history come before each position, `[..., length]`.

    Returns:
        Booleans, `[..., length, length]`, with the reader first.
    """
    position = jnp.arange(places.shape[-1])
    distance = position[:, None] - position
    return (distance >= 0) & (distance <= places[..., None])


class Transformer(nn.Module):
    """Pre-norm blocks of causal self-attention and a ReLU layer.

    The positional table, the parameter `positions`, holds an attention bias for each block, head
    and distance. An output therefore does not depend on where in a row its history lies.

    Attributes:
        blocks: The number of blocks.
        heads: The attention heads of a block. They divide the vectors' length.
    """

    blocks: int = 2
    heads: int = 1

    @nn.compact
    def __call__(
        self, vectors: jax.Array, places: jax.Array, dropout: tuple[Any, Any] | None = None
    ) -> jax.Array:
        """The state after each event, `[rows, length, d]`.

        Args:
            vectors: The events' item vectors, `[rows, length, d]`. Histories lie end to end, and
                a row may begin inside one.
            places: As in `visible`, `[rows, length]`. Give padding the place 0.
            dropout: The rates on the input and on each block's branches, which may be traced.
                They need a `"dropout"` key.
        """
        chex.assert_shape(vectors, (*places.shape, None))
        chex.assert_is_divisible(vectors.shape[-1], self.heads)
        rows, length, dim = vectors.shape
        on_input, on_branch = dropout or (None, None)
        positions = self.param("positions", _recency, (self.blocks, self.heads, length))
        where = visible(places)
        x = dropped(self, vectors.reshape(rows * length, dim) * dim**0.5, on_input)
        for block in range(self.blocks):
            # Optimisers move every weight at one pace, and these have further to go than the rest.
            bias = lax.optimization_barrier(_by_distance(4 * positions[block]))
            attended = _Attention(self.heads, name=f"attention{block}")(_unit(x), bias, where)
            x += dropped(self, attended, on_branch)
            hidden = nn.relu(_dense(dim, 1.0, f"hidden{block}", bias=True)(_unit(x)))
            x += dropped(self, _dense(dim, 0.3, f"output{block}")(hidden), on_branch)
        scale = self.param("scale", nn.initializers.ones, (dim,), jnp.float32)
        shift = self.param("shift", nn.initializers.zeros, (dim,), jnp.float32)
        return (_unit(x) * scale + shift).reshape(rows, length, dim)


class _Attention(nn.Module):
    heads: int

    @nn.compact
    def __call__(self, x: jax.Array, bias: jax.Array, where: jax.Array) -> jax.Array:
        (rows, length, _), dim = where.shape, x.shape[-1]

        def by_head(y: jax.Array) -> jax.Array:
            y = y.reshape(rows, length, self.heads, -1).swapaxes(1, 2)
            return y.reshape(rows * self.heads, length, -1)

        # With one head, the query's matrix absorbs the key's, and the value's absorbs the output's.
        several = self.heads > 1
        keys = by_head(_dense(dim, 1.0, "key")(x) if several else x)
        queries, values = (by_head(_dense(dim, 0.5, name)(x)) for name in ("query", "value"))
        bias = jnp.where(where[:, None], bias, -jnp.inf).reshape(-1, length, length)
        logits = jnp.einsum("bqd,bkd->bqk", queries, keys) * keys.shape[-1] ** -0.5 + bias
        weights = jnp.exp(logits - lax.stop_gradient(logits.max(axis=-1, keepdims=True)))
        mixed = (weights @ values) * (1 / weights.sum(axis=-1, keepdims=True))
        mixed = mixed.reshape(rows, self.heads, length, -1).swapaxes(1, 2).reshape(x.shape)
        return _dense(dim, 1.0, "output")(mixed) if several else mixed


def _dense(dim: int, gain: float, name: str, *, bias: bool = False) -> nn.Dense:
    start = nn.initializers.variance_scaling(gain**2, "fan_in", "uniform")
    return nn.Dense(dim, bias, kernel_init=start, name=name)


def _unit(x: jax.Array) -> jax.Array:
    """RMS normalisation. It needs no gain, which the matrix after it absorbs."""
    return x * lax.rsqrt(jnp.mean(jnp.square(x), axis=-1, keepdims=True) + 1e-6)


def _recency(key: jax.Array, shape: tuple[int, int, int]) -> jax.Array:
    """Attention starts in inverse proportion to distance; later heads look further back."""
    slopes = np.linspace(1, 0.5, shape[1])[:, None]
    bias = -slopes * np.log1p(np.arange(shape[2])) / 4
    return jnp.broadcast_to(bias.astype(np.float32), shape)


@jax.vmap
def _by_distance(table: jax.Array) -> jax.Array:
    """`table[reader - read]` as a matrix. Rows one short shear a tiling, which needs no gather."""
    length = len(table)
    tiled = jnp.tile(jnp.pad(table[::-1], (0, length)), length)
    return tiled[: length * (2 * length - 1)].reshape(length, -1)[:, length - 1 :]
