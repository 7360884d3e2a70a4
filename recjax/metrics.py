"""Ranking metrics. Each works under `jit` and `vmap`, with any leading batch axes.

The top-k metrics share one signature. `hits` says which places of a ranked list hold a relevant
item, `[..., k]`, best first; `num_relevant` is how many relevant items there are in all, `[...]`.
The result is `[...]`, and 0 where nothing is relevant.
"""

import chex
import jax
import jax.numpy as jnp

__all__ = [
    "auc",
    "average_precision",
    "half_life_utility",
    "hit_rate",
    "ndcg",
    "precision",
    "recall",
    "reciprocal_rank",
]


def hit_rate(hits: jax.Array, num_relevant: jax.Array) -> jax.Array:
    """1 if the list holds any relevant item."""
    return jnp.max(_checked(hits, num_relevant), axis=-1)


def precision(hits: jax.Array, num_relevant: jax.Array) -> jax.Array:
    """The share of the k places that hold a relevant item."""
    return jnp.mean(_checked(hits, num_relevant), axis=-1)


def recall(hits: jax.Array, num_relevant: jax.Array) -> jax.Array:
    """The share of all relevant items that are in the list. Some libraries cap the divisor at k."""
    return jnp.sum(_checked(hits, num_relevant), axis=-1) / jnp.maximum(num_relevant, 1)


def reciprocal_rank(hits: jax.Array, num_relevant: jax.Array) -> jax.Array:
    """One over the rank of the first relevant item."""
    return jnp.max(_checked(hits, num_relevant) / _ranks(hits), axis=-1)


def average_precision(hits: jax.Array, num_relevant: jax.Array) -> jax.Array:
    """The precision at each hit, summed and divided by min(k, num_relevant)."""
    hits = _checked(hits, num_relevant)
    total = jnp.sum(hits * jnp.cumsum(hits, axis=-1) / _ranks(hits), axis=-1)
    return total / jnp.clip(num_relevant, 1, hits.shape[-1])


def ndcg(hits: jax.Array, num_relevant: jax.Array) -> jax.Array:
    """Hits weighted 1 / log2(rank + 1), over the same for the best list of k places."""
    return _share_of_best(hits, num_relevant, 1 / jnp.log2(_ranks(hits) + 1))


def half_life_utility(
    hits: jax.Array, num_relevant: jax.Array, *, half_life: float = 5.0
) -> jax.Array:
    """Hits weighted 2^(-(rank - 1) / (half_life - 1)), over the same for the best list."""
    return _share_of_best(hits, num_relevant, 2 ** (-(_ranks(hits) - 1) / (half_life - 1)))


def auc(above: jax.Array, tied: jax.Array, num_negatives: jax.Array) -> jax.Array:
    """The share of the negatives that score below a relevant item, with ties counting half.

    Args:
        above: How many negatives score higher, `[...]`; see `ranking.count_rivals`.
        tied: How many score the same, `[...]`.
        num_negatives: How many there are, `[...]`. With none, the result is 0.5.
    """
    chex.assert_equal_shape([above, tied, num_negatives])
    return jnp.where(num_negatives > 0, 1 - (above + tied / 2) / jnp.maximum(num_negatives, 1), 0.5)


def _checked(hits: jax.Array, num_relevant: jax.Array) -> jax.Array:
    chex.assert_shape(hits, (*jnp.shape(num_relevant), None))
    return hits.astype(jnp.float32)


def _ranks(hits: jax.Array) -> jax.Array:
    return jnp.arange(1, hits.shape[-1] + 1, dtype=jnp.float32)


def _share_of_best(hits: jax.Array, num_relevant: jax.Array, gains: jax.Array) -> jax.Array:
    best = jnp.sum(gains * (_ranks(hits) <= jnp.maximum(num_relevant, 1)[..., None]), axis=-1)
    return jnp.sum(_checked(hits, num_relevant) * gains, axis=-1) / best
