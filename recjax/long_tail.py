"""Measuring and correcting the skew of item counts. Each function takes NumPy or JAX arrays."""

import math
from typing import Any

import chex

__all__ = [
    "class_balanced_weights",
    "gamma_adapter",
    "gini",
    "head",
    "imbalance_factor",
    "logit_adjustment",
    "rebalanced",
]

Array = Any


def head(counts: Array, share: float) -> Array:
    """Which items are in the most frequent `share`, rounded up. Equal counts go by position."""
    chex.assert_rank(counts, 1)
    xp = counts.__array_namespace__()
    places = xp.argsort(xp.argsort(-counts, stable=True), stable=True)
    # Rounding first keeps 15 * 0.2 = 3.0000000000000004 from becoming 4.
    return places < math.ceil(round(share * len(counts), 9))


def rebalanced(counts: Array, is_head: Array) -> Array:
    """The share of each item's events that the rebalanced distribution keeps (Zhang et al. 2023).

    It keeps all of the tail, and cuts each head item down to the most frequent tail item's count.
    """
    chex.assert_equal_shape([counts, is_head])
    xp = counts.__array_namespace__()
    cap = xp.maximum(xp.max(xp.where(is_head, 0, counts)), 1)
    return cap / xp.maximum(counts, cap)


def gamma_adapter(progress: Array, gamma: Array) -> Array:
    """The main branch's weight, 1 - (t / (gamma T))^2, where `progress` is t / T.

    With gamma 1 it is the schedule of BBN (Zhou et al. 2020), which ends on the other branch.
    """
    return 1 - (progress / gamma) ** 2


def class_balanced_weights(counts: Array, beta: Array) -> Array:
    """The inverse of each item's effective number, (1 - beta^n) / (1 - beta) (Cui et al. 2019).

    They are scaled to average one over the events. An item without events counts as having one.
    """
    xp = counts.__array_namespace__()
    weights = 1 / (1 - beta ** xp.maximum(counts, 1))
    return weights * (xp.sum(counts) / xp.sum(weights * counts))


def logit_adjustment(counts: Array, tau: Array) -> Array:
    """What to add to each item's logit in training, tau ln(count + 1) (Menon et al. 2021).

    Served without it, a softmax model's scores fall by that much, which favours the tail.
    """
    return tau * counts.__array_namespace__().log1p(counts)


def imbalance_factor(counts: Array) -> Array:
    """The largest count over the smallest that is not zero."""
    xp = counts.__array_namespace__()
    return xp.max(counts) / xp.maximum(xp.min(xp.where(counts > 0, counts, xp.max(counts))), 1)


def gini(counts: Array) -> Array:
    """The Gini coefficient: 0 if all n counts are equal, and 1 - 1/n if one item has everything."""
    chex.assert_rank(counts, 1)
    xp, size = counts.__array_namespace__(), len(counts)
    places = (2 * xp.arange(size) + 1) / size - 1
    return xp.sum(places * xp.sort(counts)) / xp.maximum(xp.sum(counts), 1)
