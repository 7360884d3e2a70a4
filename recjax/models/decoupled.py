"""The towers of the two-tower family, from the plain one to CDN, and their objective."""

import dataclasses
import functools
from typing import Any, ClassVar, NamedTuple

import flax.linen
import jax
import jax.numpy as jnp
from jax import lax

from recjax import long_tail, losses, nn, scorers
from recjax.indexing import take, take_rows
from recjax.models.fused import CONTENT_SHRINKAGE
from recjax.models.retrieval import Drawn, Retrieval
from recjax.models.sides import Sides
from recjax.training import Batch, Params

_STATIC = {"static": True}


class Output(NamedTuple):
    """What a tower makes of some users or items.

    Attributes:
        main: The main branch's vectors.
        other: The regularising branch's.
        shrunk: The vectors that bear the L2 term.
        id_weight: The gate's weight on the first expert, where there is a gate.
    """

    main: jax.Array
    other: jax.Array
    shrunk: jax.Array
    id_weight: jax.Array


class Tower(flax.linen.Module):
    """The sum of an id vector and a content vector, unless experts take its place.

    Attributes:
        layers: The widths of hidden layers after that.
        experts: `"features"` for one on the id and one on the content. `"distributions"` for one
            that learns from each branch, or `"head_tail"` for one on each kind of item.
        bilateral: Whether each branch has its own head.
    """

    layers: tuple[int, ...] = ()
    experts: str | None = None
    bilateral: bool = False

    @flax.linen.compact
    def __call__(self, ids: jax.Array, content: Any, frequency: Any = None) -> Output:
        """`frequency` has three columns: 1, the standardised log count, and 1 in the head.

        All three are 0 for an item without an id vector.
        """
        main = other = ids if content is None else ids + content
        shrunk = ids if content is None else ids + CONTENT_SHRINKAGE * content
        weight = jnp.full(len(ids), 1.0 if content is None else 0.5, jnp.float32)
        if self.experts == "features" and content is not None:
            trained = frequency[:, 0] > 0
            where: Any = jnp.stack([trained, jnp.ones_like(trained)])
            # The gate starts at a half, and the warm start should pass at full length.
            (ids, content), gate = nn.Experts()([2 * ids, 2 * content], frequency[:, :2], where)
            memorised, generalised = gate[0, :, None] * ids, gate[1, :, None] * content
            main = other = memorised + generalised
            shrunk, weight = memorised + CONTENT_SHRINKAGE * generalised, gate[0]
        elif self.experts in ("distributions", "head_tail"):
            is_head = frequency[:, 2] > 0
            where = jnp.stack([is_head, ~is_head]) if self.experts == "head_tail" else None
            (first, second), gate = nn.Experts()([main, main], frequency[:, :2], where)
            first, second = gate[0, :, None] * first, gate[1, :, None] * second
            main = other = first + second
            shrunk = main if content is None else main - (1 - CONTENT_SHRINKAGE) * content
            weight = gate[0]
            if self.experts == "distributions":
                main, other = first + lax.stop_gradient(second), lax.stop_gradient(first) + second
        if self.layers:
            shared = nn.Residual(self.layers)
            before = main
            main, other = (shared(main),) * 2 if main is other else (shared(main), shared(other))
            shrunk += main - before
        if self.bilateral:
            before = main
            main, other = nn.Bilateral()(main)
            shrunk += main - before
        return Output(main, other, shrunk, weight)


@dataclasses.dataclass(frozen=True)
class Decoupling:
    """The architecture.

    Attributes:
        dim: The length of the vectors.
        user: The user tower.
        item: The item tower. With experts it reads the table `item_frequency`.
        serves_both: Whether a query is the mean of the two branches' instead of the main one's.
    """

    dim: int
    user: Tower
    item: Tower
    serves_both: bool = False

    scorer = staticmethod(scorers.whole)

    def init(self, key: jax.Array, with_content: tuple[str, ...]) -> dict[str, Any]:
        ids, dense = jnp.zeros((1, self.dim), jnp.float32), {}
        for number, (role, tower) in enumerate({"user": self.user, "item": self.item}.items()):
            inputs = (ids, ids if role in with_content else None, jnp.zeros((1, 3), jnp.float32))
            if weights := tower.init(jax.random.fold_in(key, number), *inputs).get("params"):
                dense[f"{role}_tower"] = weights
        return dense

    def output(self, role: str, dense: dict[str, Any], *inputs: Any) -> Output:
        return getattr(self, role).apply({"params": dense.get(f"{role}_tower", {})}, *inputs)

    def serve(
        self, role: str, dense: dict[str, Any], content: jax.Array | None, *rows: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        found = self.output(role, dense, rows[0], content, *rows[1:])
        return (found.main + found.other) / 2 if self.serves_both else found.main, found.id_weight


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Rebalancing:
    """A second distribution of the positives, and when it counts.

    Attributes:
        weights: Each item's probability in it over that in the first. They average one.
        schedule: `"adapter"`, `"fixed"` or `"stages"`.
        value: For each of those: gamma, the main branch's weight, or when the second stage begins.
        mixing: Whether the branches' `"losses"` are mixed, or their `"logits"` within a batch.
    """

    weights: jax.Array
    schedule: str = dataclasses.field(metadata=_STATIC)
    value: float
    mixing: str = dataclasses.field(default="losses", metadata=_STATIC)

    def alpha(self, progress: jax.Array) -> Any:
        if self.schedule == "adapter":
            return long_tail.gamma_adapter(progress, self.value)
        return self.value if self.schedule == "fixed" else 1.0 * (progress < self.value)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Decoupled:
    """The objective. Both branches learn from the same draws, each with its own weights.

    Attributes:
        task: The draws and the loss.
        sides: The towers' inputs.
        regularization: The L2 strengths of a user's and an item's vector.
        class_weights: The weight of each item's events, if they differ.
        adjustment: What training adds to each item's logit, if anything.
        rebalancing: The second distribution, if there is one.
        towers: The architecture.
    """

    STATS: ClassVar[tuple[str, ...]] = ("loss",)

    task: Retrieval
    sides: Sides
    regularization: tuple[float, ...]
    class_weights: jax.Array | None
    adjustment: jax.Array | None
    rebalancing: Rebalancing | None
    towers: Decoupling = dataclasses.field(metadata=_STATIC)

    stats_size = 1

    def refresh(self, params: Params) -> Any:
        return self.task.refresh(params.tables["item_ids"])

    def draw(self, key: jax.Array, params: Params, state: Any, steps: jax.Array) -> Batch:
        draw = functools.partial(self._draw, params.tables.get("item_frequency"), state)
        return jax.vmap(draw)(jax.random.split(key, len(steps)))

    def _draw(self, frequency: Any, state: Any, key: jax.Array) -> Batch:
        task_key, sides_key = jax.random.split(key)
        drawn = self.task.draw(task_key, state, self.towers.dim)
        rows, read = self.sides.draw(sides_key, drawn)
        if frequency is not None:
            frequency = take(frequency, drawn.items) * ~read.cold["item"][:, None]
        return Batch(rows, (drawn, read, frequency))

    def loss(
        self, vectors: dict[str, Any], dense: dict[str, Any], inputs: Any, progress: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        (drawn, read, frequency), towers, second = inputs, self.towers, self.rebalancing
        user, item = (
            towers.output(
                role, dense, *self.sides.inputs(role, vectors, dense, read, towers.dim), f
            )
            for role, f in (("user", None), ("item", frequency))
        )
        positives = take(drawn.items, drawn.targets)
        offsets = None if self.adjustment is None else take(self.adjustment, drawn.items)
        losses_of = functools.partial(self.task.losses, drawn=drawn, offsets=offsets)
        if second and second.mixing == "logits":
            values = weighted = self._mixed_logits(
                user, item, drawn, second, progress, read.key, offsets
            )
        else:
            values = weighted = losses_of(user.main, item.main)
            if second:
                alpha = second.alpha(progress)
                others = losses_of(user.other, item.other) if towers.user.bilateral else values
                weighted = alpha * values + (1 - alpha) * take(second.weights, positives) * others
        if self.class_weights is not None:
            weighted *= take(self.class_weights, positives)
        total = weighted.sum()
        for side, strength in zip((user, item), drawn.strengths(self.regularization), strict=True):
            total += losses.l2(side.shrunk, strength).sum()
        return total, values.mean().reshape(1, 1)

    def _mixed_logits(
        self,
        user: Output,
        item: Output,
        drawn: Drawn,
        second: Rebalancing,
        progress: jax.Array,
        key: jax.Array,
        offsets: jax.Array | None,
    ) -> jax.Array:
        """One in-batch softmax for each column of positives, each beside a rebalanced draw."""
        alpha, targets = second.alpha(progress), drawn.targets
        weights = take(second.weights, take(drawn.items, targets)).ravel()
        picks = jax.random.choice(key, targets.size, targets.shape, p=weights / weights.sum())

        def column(main: jax.Array, pick: jax.Array) -> jax.Array:
            other, others = (
                take(targets.ravel(), pick),
                take_rows(user.other, pick // targets.shape[1]),
            )
            queries = jnp.concatenate([alpha * user.main, (1 - alpha) * others], axis=1)
            items = jnp.concatenate([take_rows(item.main, main), take_rows(item.other, other)], 1)
            if offsets is not None:
                queries = jnp.pad(queries, ((0, 0), (0, 1)), constant_values=1)
                items = jnp.column_stack([items, take(offsets, main)])
            first, last = take(drawn.items, main), take(drawn.items, other)
            chances = take(self.task.shares, first), take(self.task.shares * second.weights, last)
            log_q = jnp.log(chances[0]) + jnp.log(chances[1])
            return losses.batch_softmax(queries, items, ids=first, log_q=log_q)

        return jax.vmap(column, 1, 1)(targets, picks)
