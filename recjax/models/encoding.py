"""From histories to query vectors, with short histories packed into shared rows."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from recjax import cores, nn, sharding
from recjax.data.timeline import ranges
from recjax.models.blocks import full_precision

_BLOCK = 2048  # positions of one call
_FEW = 4


def last_states(
    encoder: nn.Transformer,
    weights: dict[str, Any],
    lookup: Callable[[np.ndarray], np.ndarray],
    items: np.ndarray,
    sizes: np.ndarray,
    *,
    with_mean: bool = False,
) -> np.ndarray:
    """The state after each history, `[len(sizes), d]`. Two programs serve any number of them.

    Args:
        encoder: The architecture.
        weights: Its weights. The positional table says how many of the latest events are read.
        lookup: Gives the vectors of an array of items.
        items: Histories of item rows, end to end.
        sizes: Their lengths. None is zero.
        with_mean: Whether the mean of all states in the window follows in `d` more columns.
    """
    length, end = weights["positions"].shape[-1], np.cumsum(sizes)
    sizes = np.minimum(sizes, length)
    slots = _packed(sizes, length)
    num_rows = slots.max() // length + 1
    block = 1 if num_rows <= _FEW else max(_BLOCK * sharding.block_factor() // length, 1)
    ids, places = np.zeros((2, (num_rows + -num_rows % block) * length), np.int32)
    owner, positions = ranges(slots, sizes)
    places[positions] = positions - slots[owner]
    ids[positions] = items[(end - sizes)[owner] + places[positions]]
    ids, places = ids.reshape(-1, block, length), places.reshape(-1, block, length)
    call, last = np.divmod(slots + sizes - 1, block * length)
    states = np.empty((len(sizes), len(weights["scale"]) * (1 + with_mean)), np.float32)

    def run(number: int) -> None:
        found = np.asarray(
            _states(encoder, weights, lookup(ids[number]), places[number], with_mean)
        )
        states[call == number] = found.reshape(block * length, -1)[last[call == number]]

    run(0)
    if len(ids) > 1:
        weights = jax.device_put(weights)
        cores.each(sharding.on_this_device(run), range(1, len(ids)), threads=2)
    return states


def _packed(sizes: np.ndarray, length: int) -> np.ndarray:
    """Where each history starts in rows laid end to end. Those of one size share rows."""
    slots, used = np.empty(len(sizes), np.int64), 0
    for size in np.unique(sizes):
        chosen = np.flatnonzero(sizes == size)
        row, column = np.divmod(np.arange(len(chosen)), length // size)
        slots[chosen] = (used + row) * length + column * size
        used += row[-1] + 1
    return slots


@functools.partial(jax.jit, static_argnames=("encoder", "with_mean"))
def _states(
    encoder: nn.Transformer, weights: Any, vectors: jax.Array, places: jax.Array, with_mean: bool
) -> Any:
    with full_precision():
        states: Any = encoder.apply({"params": weights}, vectors, places)
        if not with_mean:
            return states
        shares = nn.visible(places) / (places[..., None] + 1).astype(states.dtype)
        return jnp.concatenate([states, shares @ states], axis=-1)
