"""The vectors that Hybrid serves. A score is the sum of the products of these parts:

| Query | Trained item | New item | It is there with |
|---|---|---|---|
| The last state | Its vector | 0.2 x its vector | |
| 1 if there is no history | Its log count | 0 | user features |
| The latest events' features | Its features | 0.3 x its features | item features |
| The mean state | 0 | 0.8 x its vector | item features |
| The mean features of the likes | 0 | 4 x its features | item features |
| 1 | 0 | 0.15 x its expected log count, centred | item features |

A new item is no sequel to anything yet, so it is matched with a user's taste as a whole. Its vector
is the mean of the tower's and of a regression's. Features are projected to unit vectors.
"""

import functools
from typing import Any

import jax
import numpy as np
import scipy.sparse as sp

from recjax import nn
from recjax.data.features.content import Content
from recjax.models import blocks, described, encoding, priors
from recjax.models.interface import cosine_vectors
from recjax.models.sides import content_vectors
from recjax.training import Params

_FADING = 0.6
_AVERSION_FADING = 0.2
_LATEST = 12


def towered(params: Params, content: Content) -> tuple[np.ndarray, np.ndarray]:
    """The vectors of items that the encoder reads, and those that it scores."""
    tables, dense = params.tables, {n: w for n, w in params.dense.items() if n != "main"}
    ids, known = tables["item_ids"], content.trained[:, None] >= 0
    frequency = tables.get("item_frequency", np.ones((len(ids), 1), np.float32))
    run = functools.partial(_tower, dense)
    [read] = blocks.over_content(run, content, tables.get("item_features"), ids, frequency)
    return read, read + tables["output"][content.trained] * known if "output" in tables else read


def items(params: Params, content: Content) -> np.ndarray:
    """For each item the vector that the encoder reads, then the parts that are scored."""
    tables, (read, scored), new = (
        params.tables,
        towered(params, content),
        content.trained[:, None] < 0,
    )
    counts = [tables["item_counts"][content.trained] * ~new] if "user_prior" in tables else []
    if "item_prior" not in tables:
        return np.hstack([read, scored, *counts], dtype=np.float32)
    features = cosine_vectors(content.matrix @ tables["item_projection"]).items
    prior = priors.predicted(content.matrix, tables["item_prior"])
    fresh = new * (scored + prior[:, :-1]) / 2
    parts = [np.where(new, 0.2 * fresh, scored), *counts, np.where(new, 0.3 * features, features)]
    parts += [0.8 * fresh, 4 * new * features, 0.15 * new * prior[:, -1:]]
    return np.hstack([read, *parts], dtype=np.float32)


def scored(params: Params) -> np.ndarray:
    return params.tables["item"][:, params.tables["item_ids"].shape[1] :]


def users(params: Params, content: Content) -> np.ndarray:
    """The queries of users with no history: popularity, and half of what their features add."""
    states = 0.5 * priors.predicted(content.matrix, params.tables["user_prior"])
    ones, zeros = np.ones((len(content), 1)), np.zeros((len(content), priors.PROJECTED))
    others = [zeros, states, zeros, ones] if "item_prior" in params.tables else []
    return np.hstack([states, ones, *others], dtype=np.float32)


def states(
    encoder: nn.Transformer, params: Params, read: np.ndarray, events: np.ndarray, sizes: np.ndarray
) -> list[np.ndarray]:
    """The last state and the mean state of each history."""

    def lookup(events: np.ndarray) -> np.ndarray:
        vectors = read[np.maximum(events, ~events)]
        return (
            described.marked(params.dense, vectors, events < 0)
            if "dislike" in params.dense
            else vectors
        )

    weights = params.dense["main"]
    return np.hsplit(
        encoding.last_states(encoder, weights, lookup, events, sizes, with_mean=True), 2
    )


def queries(
    encoder: nn.Transformer,
    params: Params,
    events: np.ndarray,
    sizes: np.ndarray,
    aversion: float,
    resemblance: float,
) -> np.ndarray:
    """The queries of histories that lie end to end.

    Two terms are not trained. What follows a dislike in a log is often more of the same, and ids
    explain the training events too well to leave anything for resemblance.
    """
    table, dim = params.tables["item"], params.tables["item_ids"].shape[1]
    last, mean = states(encoder, params, table[:, :dim], events, sizes)
    owner = np.repeat(np.arange(len(sizes)), sizes)
    later = np.cumsum(sizes)[owner] - 1 - np.arange(len(events))
    kept = later < params.dense["main"]["positions"].shape[-1]
    owner, later, disliked = owner[kept], later[kept], events[kept] < 0
    rows, columns = np.unique(np.maximum(events, ~events)[kept], return_inverse=True)

    def summed(weights: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        return sp.csr_array((weights, (owner, columns)), (len(sizes), len(rows)), "f") @ vectors

    counted, recent = "user_prior" in params.tables, later < _LATEST
    fading, quickly = recent * _FADING**later, recent * _AVERSION_FADING**later
    if "unordered" in params.tables:
        # No event is the latest, so all count the same.
        last, fading = (last + mean) / 2, 1 / np.bincount(owner)[owner]
        quickly = fading
    directions = cosine_vectors(table[rows, dim : 2 * dim]).items
    away = summed(aversion * disliked * quickly, directions)
    last, mean = (x - away * np.linalg.norm(x, axis=1, keepdims=True) for x in (last, mean))
    parts = [last, np.zeros((len(sizes), int(counted)))]
    if "item_prior" in params.tables:
        features = cosine_vectors(table[rows, 2 * dim + counted :][:, : priors.PROJECTED]).items
        alike = summed(resemblance * np.where(disliked, -1, 1) * fading, features)
        likes = np.maximum(np.bincount(owner, ~disliked, len(sizes)), 1)
        parts += [alike, mean, summed(~disliked / likes[owner], features), np.ones((len(sizes), 1))]
    return np.hstack(parts, dtype=np.float32)


@jax.jit
def _tower(dense: Any, summed: Any, ids: jax.Array, frequency: jax.Array) -> list[jax.Array]:
    with blocks.full_precision():
        content = None if summed is None else content_vectors(dense["item"], summed, ids.shape[1])
        return [described.item_vectors(dense, ids, content, frequency, frequency[:, :1] > 0)]
