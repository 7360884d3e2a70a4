"""What the two towers of a model read in training: ids, which are at times hidden, and features."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from recjax import nn
from recjax.indexing import take
from recjax.models.bags import Bags
from recjax.models.retrieval import Drawn

ROLES = ("user", "item")
NOISE = 0.01
"""The standard deviation of a random id vector."""


class Read(NamedTuple):
    """For each side of a step: the values of its features, and which of its ids are cold."""

    values: dict[str, nn.Bag]
    cold: dict[str, jax.Array]
    key: jax.Array


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Sides:
    """The reader of the tables `user_ids`, `item_ids`, `user_features` and `item_features`.

    Attributes:
        bags: The features of each side that has any. Only such a side has cold ids.
        cold_share: The probability that a step flags a user, and an item, as cold.
        held: If given, the ids that are always cold instead.
        dropout: The rate on the hidden layer that reads the features.
    """

    bags: dict[str, Bags]
    cold_share: dict[str, float]
    held: dict[str, jax.Array] | None
    dropout: float

    def draw(self, key: jax.Array, drawn: Drawn) -> tuple[dict[str, Any], Read]:
        """The rows of each table that a step reads, and what else `inputs` needs."""
        return self.draw_for(key, {"user": drawn.users, "item": drawn.items})

    def draw_for(self, key: jax.Array, sides: dict[str, jax.Array]) -> tuple[dict[str, Any], Read]:
        """`draw` for the ids of one side or of both."""
        keys = iter(jax.random.split(key, 5))
        rows: dict[str, Any] = {}
        values, cold = {}, {}
        for role, ids in sides.items():
            rows[f"{role}_ids"], cold[role] = ids, jnp.zeros(ids.shape, bool)
            if role in self.bags:
                rows[f"{role}_features"], values[role] = self.bags[role].read(next(keys), ids)
                cold[role] = jax.random.bernoulli(next(keys), self.cold_share[role], ids.shape)
                cold[role] = take(self.held[role], ids) if self.held else cold[role]
        return rows, Read(values, cold, next(keys))

    def inputs(
        self, role: str, vectors: dict[str, Any], dense: dict[str, Any], read: Read, dim: int
    ) -> tuple[jax.Array, jax.Array | None]:
        """A side's id rows and content vectors. A cold row is noise, with zeros after `dim`."""
        rows = vectors[f"{role}_ids"]
        if role not in self.bags:
            return rows, None
        keys = jax.random.split(jax.random.fold_in(read.key, ROLES.index(role)), 3)
        bag = (vectors[f"{role}_features"], read.values[role], self.bags[role].dropout)
        summed: Any = nn.FeatureEmbedding().apply({}, *bag, rngs={"dropout": keys[0]})
        content = content_vectors(dense[role], summed, dim, self.dropout, keys[1])
        # Uniform noise has the initialiser's variance, at a fraction of a normal's cost.
        noise = jax.random.uniform(keys[2], rows.shape, jnp.float32, -1, 1) * (NOISE * 3**0.5)
        noise *= jnp.arange(rows.shape[1]) < dim
        return jnp.where(read.cold[role][:, None], noise, rows), content

    def feature_table(
        self, role: str, shape: tuple[int, ...], rng: np.random.Generator
    ) -> np.ndarray:
        """Initial weights. Those of rare features are zero, so that they add no noise."""
        table, common = np.zeros(shape, np.float32), np.asarray(self.bags[role].common)
        table[common] = rng.normal(0, 0.1, (len(common), shape[1]))
        return table


def content_layers(dim: int) -> nn.Layers:
    """From a feature embedding to a content vector."""
    return nn.Layers((dim,), gain=0.1)


def content_vectors(
    weights: Any, summed: jax.Array, dim: int, dropout: Any = None, key: jax.Array | None = None
) -> Any:
    keys = None if key is None else {"dropout": key}
    return content_layers(dim).apply({"params": weights}, summed, dropout, rngs=keys)
