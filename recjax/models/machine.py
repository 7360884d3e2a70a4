"""A factorization machine's score as a product of k + 1 dimensions."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from recjax import losses, nn, scorers
from recjax.indexing import take, take_rows
from recjax.models.bags import Bags
from recjax.training import Params

_MOST_HITS = 4  # with all of them summed, plain SGD diverges


def item_side(summed: Any, squares: Any) -> Any:
    """Item vectors whose last column holds all terms that no query takes part in.

    Args:
        summed: The sums of the features' rows times their values, `[..., k + 1]`: factors, then
            the linear weight.
        squares: The sums of the squared lengths of those terms' factors, `[...]`.
    """
    xp = summed.__array_namespace__()
    pairs = 0.5 * (xp.sum(summed[..., :-1] ** 2, axis=-1) - squares)
    return summed + pairs[..., None] * (xp.arange(summed.shape[-1]) == summed.shape[-1] - 1)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Machine:
    """The `Scoring` of a factorization machine. A query is a user in a context.

    Its tables are `user_ids`, `item_ids`, and `<role>_features` for each role that has any.

    Attributes:
        bags: The features of `"user"`, `"item"` and `"context"`, where there are any.
        owners: For `"user"` and `"context"`, each query's row. Without contexts a query is a user.
        hidden_share: How often a step hides a context, or an id that has features beside it.
    """

    bags: dict[str, Bags]
    owners: dict[str, jax.Array]
    hidden_share: float

    def item_vectors(self, params: Params) -> jax.Array:
        items = jnp.arange(len(params.tables["item_ids"]), dtype=jnp.int32)
        rows, inputs = self._read(jax.random.key(0), {"item": items}, 0.0)
        return self._items(_gathered(params, rows), inputs)

    def query_vectors(self, key: jax.Array, params: Params, queries: jax.Array) -> jax.Array:
        rows, inputs = self._read(key, self._parts(queries), 0.0)
        return self._queries(_gathered(params, rows), inputs)

    def read(self, key: jax.Array, queries: jax.Array, items: jax.Array) -> tuple[Any, Any]:
        return self._read(key, {**self._parts(queries), "item": items.ravel()}, self.hidden_share)

    def scores(self, vectors: dict[str, Any], inputs: Any) -> jax.Array:
        vectors = self._damped(vectors, inputs)
        queries = self._queries(vectors, inputs)
        items = self._items(vectors, inputs).reshape(len(queries), -1, queries.shape[1])
        return scorers.dot(queries, items)

    def penalty(self, vectors: dict[str, Any], inputs: Any, query: Any, items: Any) -> jax.Array:
        vectors = self._damped(vectors, inputs)
        strengths = {"item": jnp.tile(items, len(vectors["user_ids"]))}
        total = jnp.zeros((), jnp.float32)
        for role in sorted({"user", "item", *self.bags}):
            strength = strengths.get(role, query)
            if role != "context":
                total += losses.l2(vectors[f"{role}_ids"], strength * inputs[role][0]).sum()
            if role in self.bags:
                total += 0.5 * jnp.sum(strength * _squares(vectors, inputs, role, None))
        return total

    def _damped(self, vectors: dict[str, Any], inputs: Any) -> dict[str, Any]:
        """With the gradient of a feature that much of a step has cut to that of a few triples."""
        vectors = dict(vectors)
        for role in self.bags:
            common, rare = vectors[f"{role}_features"]
            hits = jnp.square(inputs[role][1].common).sum(axis=0)[:, None]
            fixed = lax.stop_gradient(common)
            share = _MOST_HITS / jnp.maximum(hits, _MOST_HITS)
            vectors[f"{role}_features"] = nn.Bag(fixed + share * (common - fixed), rare)
        return vectors

    def _parts(self, queries: jax.Array) -> dict[str, jax.Array]:
        return {role: take(rows, queries) for role, rows in self.owners.items()} or {
            "user": queries
        }

    def _read(self, key: jax.Array, ids: dict[str, jax.Array], hidden: Any) -> tuple[Any, Any]:
        """The rows to gather, and for each role which ids are shown and the features' values."""
        rows: dict[str, Any] = {}
        inputs = {}
        for number, (role, chosen) in enumerate(ids.items()):
            shown, values = jnp.ones(chosen.shape, jnp.float32), None
            if role in self.bags:
                keys = jax.random.split(jax.random.fold_in(key, number))
                shown *= jax.random.uniform(keys[0], chosen.shape) >= hidden
                rows[f"{role}_features"], values = self.bags[role].read(keys[1], chosen)
            if role == "context":
                values = jax.tree.map(shown[:, None].__mul__, values)
            else:
                rows[f"{role}_ids"] = chosen
            inputs[role] = (shown, values)
        return rows, inputs

    def _queries(self, vectors: dict[str, Any], inputs: Any) -> jax.Array:
        summed = vectors["user_ids"] * inputs["user"][0][:, None]
        for role in ("user", "context"):
            if role in self.bags:
                summed += _summed(vectors, inputs, role)
        return jnp.pad(summed, ((0, 0), (0, 1)), constant_values=1)

    def _items(self, vectors: dict[str, Any], inputs: Any) -> jax.Array:
        if "item" not in self.bags:
            return vectors["item_ids"]
        own = vectors["item_ids"] * inputs["item"][0][:, None]
        squares = jnp.square(own[:, :-1]).sum(axis=1) + _squares(vectors, inputs, "item", -1)
        return item_side(own + _summed(vectors, inputs, "item"), squares)


def _gathered(params: Params, rows: dict[str, Any]) -> dict[str, Any]:
    return {
        name: jax.tree.map(lambda chosen, name=name: take_rows(params.tables[name], chosen), tree)
        for name, tree in rows.items()
    }


def _summed(vectors: dict[str, Any], inputs: Any, role: str) -> Any:
    return nn.FeatureEmbedding().apply({}, vectors[f"{role}_features"], inputs[role][1])


def _squares(vectors: dict[str, Any], inputs: Any, role: str, end: int | None) -> Any:
    """The squared lengths of the features' terms up to a column, summed."""
    lengths = jax.tree.map(
        lambda rows: jnp.square(rows[..., :end]).sum(axis=-1, keepdims=True),
        vectors[f"{role}_features"],
    )
    summed: Any = nn.FeatureEmbedding().apply(
        {}, lengths, jax.tree.map(jnp.square, inputs[role][1])
    )
    return summed[:, 0]
