"""Losses on scores and vectors. Each works under `jit`, `vmap` and `grad`."""

import math
from collections.abc import Callable

import chex
import jax
import jax.numpy as jnp
from jax import lax

from recjax.errors import unknown_name

__all__ = [
    "batch_softmax",
    "bce",
    "bpr",
    "contrastive",
    "full_softmax",
    "gradient_magnitude",
    "hinge",
    "l2",
    "sampled_softmax",
    "shared_softmax",
    "squared_error",
]


def bpr(
    positive: jax.Array,
    negative: jax.Array,
    *,
    where: jax.Array | None = None,
    weights: jax.Array | None = None,
) -> jax.Array:
    """Pairwise logistic loss, -ln sigmoid(positive - negative) (Rendle et al. 2009).

    Args:
        positive: Scores of observed items, `[...]`.
        negative: Scores of their sampled negatives, `[..., n]`.
        where: Which negatives count, `[..., n]`.
        weights: How much each negative counts, `[..., n]`.

    Returns:
        The loss summed over the negatives, `[...]`.
    """
    return _total(jax.nn.softplus(_violation(positive, negative, where)), where, weights)


def hinge(
    positive: jax.Array,
    negative: jax.Array,
    *,
    where: jax.Array | None = None,
    weights: jax.Array | None = None,
) -> jax.Array:
    """The loss of maximum-margin factorisation, max(0, 1 - positive + negative).

    See Weimer et al. 2008. Arguments and shapes are those of `bpr`.
    """
    return _total(jax.nn.relu(1 + _violation(positive, negative, where)), where, weights)


def gradient_magnitude(
    positive: jax.Array,
    negative: jax.Array,
    *,
    where: jax.Array | None = None,
    weights: jax.Array | None = None,
) -> jax.Array:
    """What a triple teaches, 1 - sigmoid(positive - negative) (Rendle and Freudenthaler 2014).

    Arguments and shapes are those of `bpr`.
    """
    return _total(jax.nn.sigmoid(_violation(positive, negative, where)), where, weights)


def bce(
    positive: jax.Array,
    negative: jax.Array,
    *,
    where: jax.Array | None = None,
    weights: jax.Array | None = None,
) -> jax.Array:
    """Binary cross-entropy, -ln sigmoid(positive) - sum of ln sigmoid(-negative).

    It is the loss of the original SASRec (Kang and McAuley 2018). Arguments and shapes are those
    of `bpr`. The positive's term counts once, whatever is masked.
    """
    chex.assert_shape(negative, (*positive.shape, None))
    negative = negative if where is None else jnp.where(where, negative, 0)
    return jax.nn.softplus(-positive) + _total(jax.nn.softplus(negative), where, weights)


def sampled_softmax(
    positive: jax.Array,
    negative: jax.Array,
    *,
    ids: tuple[jax.Array, jax.Array] | None = None,
    log_q: jax.Array | None = None,
    where: jax.Array | None = None,
) -> jax.Array:
    """Softmax cross-entropy of a positive against n drawn negatives.

    With `log_q`, each negative is shifted by -ln(n Q) and the positive is left alone, so that the
    sum estimates that over all other items (Khrylchenko et al. 2025). Masked draws count in n.

    Args:
        positive: Scores of observed items, `[...]`.
        negative: Scores of their negatives, `[..., n]`.
        ids: The items of the positives, `[...]`, and of the negatives, `[..., n]` or `[n]`. A
            negative that is its own positive is masked.
        log_q: The log-probability of drawing each negative, `[..., n]` or `[n]`.
        where: Which negatives count, `[..., n]`.

    Returns:
        The loss, `[...]`. With no negative left it is 0.
    """
    chex.assert_shape(negative, (*positive.shape, None))
    negative = _corrected(negative, log_q)
    if ids is not None:
        where = (ids[1] != ids[0][..., None]) & (True if where is None else where)
    return _add_rivals(jnp.zeros_like(positive), negative - positive[..., None], where)


def shared_softmax(
    positives: jax.Array,
    negative: jax.Array,
    *,
    log_q: jax.Array | None = None,
    where: jax.Array | None = None,
) -> jax.Array:
    """`sampled_softmax` for several positives with the same negatives, at the cost of one.

    Args:
        positives: Scores of a query's observed items, `[..., p]`.
        negative: Scores of its negatives, `[..., n]`.
        log_q: The log-probability of drawing each negative, `[..., n]` or `[n]`.
        where: Which negatives count, `[..., n]`.

    Returns:
        The loss, `[..., p]`.
    """
    chex.assert_shape(negative, (*positives.shape[:-1], None))
    nothing = jnp.full_like(positives[..., 0], -1e9)
    rivals = _add_rivals(nothing, _corrected(negative, log_q), where)
    return jax.nn.softplus(rivals[..., None] - positives)


def batch_softmax(
    queries: jax.Array,
    items: jax.Array,
    *,
    ids: jax.Array | None = None,
    log_q: jax.Array | None = None,
) -> jax.Array:
    """`sampled_softmax` in which each query's negatives are the b - 1 items of the others.

    Args:
        queries: Query vectors, `[b, d]`.
        items: The vector of each query's positive, `[b, d]`.
        ids: Which items they are, `[b]`.
        log_q: The log-probability that a row of the batch has that item, `[b]`.

    Returns:
        The loss, `[b]`.
    """
    chex.assert_shape([queries, items], (len(queries), items.shape[-1]))
    size, scores = len(queries), queries @ items.T
    ids = jnp.arange(size) if ids is None else jnp.asarray(ids)
    if log_q is not None:
        log_q = log_q + math.log(max(size - 1, 1) / size)  # the masked diagonal is no draw
    return sampled_softmax(jnp.diagonal(scores), scores, ids=(ids, ids), log_q=log_q)


def full_softmax(
    queries: jax.Array,
    items: jax.Array,
    targets: jax.Array,
    *,
    where: Callable[[jax.Array], jax.Array] | None = None,
    block: int = 2048,
) -> jax.Array:
    """Softmax cross-entropy over all items. Neither it nor its gradient holds all their scores.

    Args:
        queries: Query vectors, `[..., d]`.
        items: The vectors of the whole catalogue, `[num_items, d]`.
        targets: The row of each query's positive, `[...]`.
        where: Given item rows `[m]`, says which of them count as negatives, `[..., m]`.
        block: At most how many items are scored at once.

    Returns:
        The loss, `[...]`.
    """
    chex.assert_shape(queries, (*targets.shape, items.shape[-1]))
    items, num_blocks = jnp.asarray(items), math.ceil(len(items) / block)
    positive = jnp.sum(queries * items[targets], axis=-1)

    def add_block(loss: jax.Array, part: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, None]:
        columns, rows = part
        counted = (rows < len(items)) & (rows != targets[..., None])
        if where is not None:
            counted &= where(jnp.minimum(rows, len(items) - 1))
        return _add_rivals(loss, queries @ columns - positive[..., None], counted), None

    padded = jnp.pad(items, ((0, -len(items) % num_blocks), (0, 0)))
    columns = padded.reshape(num_blocks, -1, items.shape[-1]).swapaxes(1, 2)
    rows = jnp.arange(len(padded), dtype=jnp.int32).reshape(num_blocks, -1)
    if num_blocks == 1:
        return add_block(jnp.zeros_like(positive), (columns[0], rows[0]))[0]
    # The gradient scores each block again instead of keeping its scores.
    body = jax.checkpoint(add_block, prevent_cse=False)
    return lax.scan(body, jnp.zeros_like(positive), (columns, rows))[0]


def contrastive(
    query: jax.Array,
    positive: jax.Array,
    negatives: jax.Array,
    *,
    where: jax.Array | None = None,
    similarity: str = "dot",
    temperature: jax.Array | float = 1.0,
) -> jax.Array:
    """Softmax cross-entropy of a liked item against disliked ones (Ivanova et al. 2025).

    Args:
        query: Query vectors, `[..., d]`.
        positive: The vectors of the liked items, `[..., d]`.
        negatives: The vectors of the disliked items, `[..., n, d]`.
        where: Which of those count, `[..., n]`. A vector that does not may be any finite one.
        similarity: `"dot"` or `"cosine"`.
        temperature: What the similarities are divided by.

    Returns:
        The loss, `[...]`. With no dislike it is 0.
    """
    chex.assert_equal_shape([query, positive])
    chex.assert_shape(negatives, (*query.shape[:-1], None, query.shape[-1]))
    if similarity not in ("dot", "cosine"):
        raise unknown_name("similarity", similarity, ("dot", "cosine"))
    if similarity == "cosine":
        query, positive, negatives = (
            x * lax.rsqrt(jnp.sum(jnp.square(x), axis=-1, keepdims=True) + 1e-12)
            for x in (query, positive, negatives)
        )
    query = query / temperature
    rivals = jnp.einsum("...d,...nd->...n", query, negatives)
    return sampled_softmax(jnp.sum(query * positive, axis=-1), rivals, where=where)


def squared_error(predicted: jax.Array, observed: jax.Array) -> jax.Array:
    """(predicted - observed)^2, for ratings. Both and the result are `[...]`."""
    chex.assert_equal_shape([predicted, observed])
    return jnp.square(predicted - observed)


def l2(vectors: jax.Array, strength: jax.Array | float) -> jax.Array:
    """The regulariser strength / 2 * |vector|^2, whose gradient is `strength * vector`.

    BPR applies it with a strength each to the user, the positive and the negative of a triple.

    Args:
        vectors: The rows that a step touches, `[..., d]`.
        strength: One number, or one for each row, `[...]`.

    Returns:
        The penalty of each row, `[...]`.
    """
    return 0.5 * strength * jnp.sum(jnp.square(vectors), axis=-1)


def _corrected(negative: jax.Array, log_q: jax.Array | None) -> jax.Array:
    return negative if log_q is None else negative - (log_q + math.log(max(negative.shape[-1], 1)))


def _violation(positive: jax.Array, negative: jax.Array, where: jax.Array | None) -> jax.Array:
    chex.assert_shape(negative, (*positive.shape, None))
    difference = negative - positive[..., None]
    # Masking the input too keeps an infinite or NaN score under the mask out of the gradient.
    return difference if where is None else jnp.where(where, difference, 0)


def _add_rivals(loss: jax.Array, violation: jax.Array, where: jax.Array | None) -> jax.Array:
    """ln(exp(loss) + sum of exp(violation)): a softmax loss with more negatives."""
    violation = violation if where is None else jnp.where(where, violation, -jnp.inf)
    top = lax.stop_gradient(jnp.maximum(loss, violation.max(axis=-1, initial=-jnp.inf)))
    return top + jnp.log(jnp.exp(loss - top) + jnp.exp(violation - top[..., None]).sum(axis=-1))


def _total(terms: jax.Array, where: jax.Array | None, weights: jax.Array | None) -> jax.Array:
    return jnp.sum(terms if weights is None else terms * weights, axis=-1, where=where)
