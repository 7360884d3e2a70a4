"""The towers of ACCM, which weigh an id against its content, and their objective."""

import dataclasses
import functools
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from recjax import losses, nn, scorers
from recjax.indexing import take
from recjax.models.ratings import Ratings
from recjax.models.retrieval import Retrieval
from recjax.models.sides import ROLES, Sides
from recjax.training import Batch, Params

# Content is shared by many ids, so it needs less L2; with as much, cold items score too low.
CONTENT_SHRINKAGE = 0.5
_CERTAIN = 30.0


class Side(NamedTuple):
    """Some users or items: the two vectors, the bias, and the attention logit of the id vector."""

    ids: jax.Array
    content: jax.Array
    bias: jax.Array
    logit: jax.Array

    def mixed(self, content_factor: float = 1.0) -> jax.Array:
        weight = jax.nn.sigmoid(self.logit)[:, None]
        return weight * self.ids + content_factor * (1 - weight) * self.content


@dataclasses.dataclass(frozen=True)
class Fusion:
    """The architecture. The last column of an id table is the bias."""

    dim: int
    kind: str

    @property
    def scorer(self) -> scorers.Scorer:
        return scorers.ResultAttention(self.dim) if self.kind == "result" else scorers.whole

    def init(self, key: jax.Array, with_content: tuple[str, ...]) -> dict[str, Any]:
        if self.kind in ("id", "content"):
            return {}
        vectors = jnp.zeros((1, self.dim), jnp.float32)
        return {"attention": nn.Attention().init(key, vectors, vectors)["params"]}

    def serve(
        self, role: str, dense: dict[str, Any], content: jax.Array | None, *rows: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        side = self.side(dense, rows[0], content)
        return self.vectors(role, side), jax.nn.sigmoid(side.logit)

    def side(self, dense: dict[str, Any], rows: jax.Array, content: jax.Array | None) -> Side:
        ids, bias = rows[:, :-1], rows[:, -1]
        if content is None:
            return Side(ids, jnp.zeros_like(ids), bias, jnp.full_like(bias, _CERTAIN))
        if self.kind == "content":
            return Side(ids, content, bias, jnp.full_like(bias, -_CERTAIN))
        logit: Any = nn.Attention().apply({"params": dense["attention"]}, ids, content)
        return Side(ids, content, bias, logit)

    def vectors(self, role: str, side: Side, only: str | None = None) -> jax.Array:
        """The vectors that `scorer` takes. With `only`, those of that field of `Side` alone."""

        def crossed(column: jax.Array) -> jax.Array:
            """Two columns whose product with the other side's is the sum of the two values."""
            pair = (column, jnp.ones_like(column))
            return jnp.stack(pair if role == "user" else pair[::-1], axis=1)

        if only or self.kind != "result":
            parts = [getattr(side, only) if only else side.mixed()]
        else:
            parts = [side.ids, side.content, crossed(side.logit)]
        # Fused with the join, the arithmetic behind the parts would not be vectorised on a CPU.
        return jnp.concatenate(lax.optimization_barrier([*parts, crossed(side.bias)]), axis=1)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Fused:
    """The objective. If the sides hold an attention set, odd steps train the attention on it.

    Attributes:
        task: What the scores are trained for.
        sides: The towers' inputs.
        regularization: The L2 strengths of a user's and an item's vector.
        auxiliary: The weight of the losses of the ids alone and the content alone, if any.
        towers: The architecture.
    """

    STATS: ClassVar[tuple[str, ...]] = ("loss",)

    task: Retrieval | Ratings
    sides: Sides
    regularization: tuple[float, ...]
    auxiliary: float | None
    towers: Fusion = dataclasses.field(metadata={"static": True})

    stats_size = 1

    def refresh(self, params: Params) -> Any:
        return self.task.refresh(params.tables["item_ids"][:, :-1])

    def draw(self, key: jax.Array, params: Params, state: Any, steps: jax.Array) -> Batch:
        draw = functools.partial(self._draw, state)
        return jax.vmap(draw)(jax.random.split(key, len(steps)), steps)

    def _draw(self, state: Any, key: jax.Array, step: jax.Array) -> Batch:
        task_key, sides_key = jax.random.split(key)
        drawn = self.task.draw(task_key, state, self.towers.dim)
        rows, read = self.sides.draw(sides_key, drawn)
        attending = step % 2 == 1
        active = dict.fromkeys([*rows, *ROLES], ~attending) | {"attention": attending}
        return Batch(rows, (drawn, read, attending), active if self.sides.held else None)

    def loss(
        self, vectors: dict[str, Any], dense: dict[str, Any], inputs: Any, progress: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        (drawn, read, attending), towers = inputs, self.towers
        sides = {
            role: towers.side(dense, *self.sides.inputs(role, vectors, dense, read, towers.dim))
            for role in ROLES
        }
        weights, rivals = jnp.ones(drawn.targets.shape, jnp.float32), None
        if self.sides.held:
            in_set = read.cold["user"][:, None] | take(read.cold["item"], drawn.targets)
            weights *= in_set == attending
            rivals = attending | ~read.cold["item"]

        def losses_of(only: str | None) -> jax.Array:
            queries, items = (towers.vectors(role, sides[role], only) for role in ROLES)
            scorer = scorers.whole if only else towers.scorer
            return self.task.losses(queries, items, drawn, scorer, rivals)

        values = losses_of(None)
        total = self.task.total(values, weights)
        if self.auxiliary is not None:
            for only in ("ids", "content"):
                total += self.auxiliary * self.task.total(losses_of(only), weights)
        for side, strength in zip(
            sides.values(), drawn.strengths(self.regularization), strict=True
        ):
            total += losses.l2(side.mixed(CONTENT_SHRINKAGE), strength).sum()
            if isinstance(self.task, Ratings):
                total += losses.l2(side.bias[:, None], strength).sum()
        return total, values.mean().reshape(1, 1)
