"""Training two towers to predict ratings."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp

from recjax import losses, scorers
from recjax.indexing import below, take
from recjax.models.retrieval import Drawn


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Ratings:
    """Rated events, drawn with replacement. Its methods are those of `Retrieval`.

    Attributes:
        user: Each event's user.
        item: Each event's item.
        rating: Each event's rating, standardised.
        batch_size: The events of a step.
    """

    user: jax.Array
    item: jax.Array
    rating: jax.Array
    batch_size: int = dataclasses.field(metadata={"static": True})

    def refresh(self, item_vectors: jax.Array) -> None:
        return None

    def draw(self, key: jax.Array, state: None, dim: int) -> Drawn:
        events = below(jax.random.bits(key, (self.batch_size,), jnp.uint32), len(self.rating))
        user, item, rating = (take(x, events) for x in (self.user, self.item, self.rating))
        return Drawn(user, item, jnp.arange(len(item))[:, None], jnp.ones_like(rating), rating)

    def losses(
        self,
        queries: jax.Array,
        items: jax.Array,
        drawn: Drawn,
        scorer: scorers.Scorer = scorers.whole,
        where: Any = None,
    ) -> jax.Array:
        predicted = scorer(lambda part: jnp.sum(queries[:, part] * items[:, part], axis=-1))
        return losses.squared_error(predicted, drawn.inputs)[:, None]

    def total(self, losses: jax.Array, weights: jax.Array) -> jax.Array:
        """The batch's RMSE, once for each of its events."""
        return jnp.sqrt(jnp.sum(losses * weights) * weights.sum() + 1e-6)
