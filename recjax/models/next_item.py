"""The objective of the sequence models: after each event, predict the next item."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jax import lax

from recjax import losses, nn
from recjax.models.stream import Dislikes, Rows, Stream
from recjax.training import Batch, Params

_STATIC = {"static": True}
_SEEN_SHARE = 16


class Embedding(Protocol):
    """How items become the vectors that encoders read and score. It is a pytree.

    `read` has the items of each task's rows. `scored` is a tree of targets and negatives.
    """

    def draw(self, key: jax.Array, rows: Rows, read: Any, scored: Any) -> tuple[Any, Any]:
        """The rows of each table to gather, and other inputs. `rows` are the main task's."""

    def vectors(self, vectors: dict[str, Any], dense: Any, inputs: Any) -> tuple[Any, Any]:
        """The vectors of `read` and of `scored`, in the same trees."""

    def branches(self, states: jax.Array, dense: Any, inputs: Any) -> list[tuple[Any, Any]]:
        """Further queries for the main task's targets, each with the weights of those."""

    def for_sampler(self, params: Params) -> jax.Array:
        """A vector for each item."""


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Lookup:
    """The `Embedding` that reads the table `item`, and unless tied adds `output` to score."""

    tied: bool

    def draw(self, key: jax.Array, rows: Rows, read: Any, scored: Any) -> tuple[Any, None]:
        return {"item": (read, scored), **({} if self.tied else {"output": scored})}, None

    def vectors(self, vectors: dict[str, Any], dense: Any, inputs: None) -> tuple[Any, Any]:
        read, scored = vectors["item"]
        return read, scored if self.tied else jax.tree.map(jnp.add, scored, vectors["output"])

    def branches(self, states: jax.Array, dense: Any, inputs: None) -> list[tuple[Any, Any]]:
        return []

    def for_sampler(self, params: Params) -> jax.Array:
        return output_vectors(params.tables)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Task:
    """One encoder's share of the objective.

    Attributes:
        stream: The histories that it reads and predicts.
        weight: The factor on the sum of its losses.
        rows: How many rows a step has.
    """

    stream: Stream
    weight: float
    rows: int = dataclasses.field(metadata=_STATIC)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Contrast:
    """The contrastive term on the states of the main encoder, with the settings of its loss."""

    dislikes: Dislikes
    weight: float
    temperature: float
    similarity: str = dataclasses.field(metadata=_STATIC)


class _Inputs(NamedTuple):
    rows: dict[str, Rows]
    negatives: jax.Array
    log_q: jax.Array | None
    contrasted: Any
    embedding: Any
    key: jax.Array
    step: jax.Array


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class NextItem:
    """Encoders that share their items' vectors.

    Attributes:
        tasks: By the name of their encoder's dense weights. `"main"` serves. An encoder that has
            no positional table uses that of `"main"`.
        embedding: Those vectors.
        contrast: The contrastive term, if there is one.
        counts: How often each item is a target.
        sampler_init: The sampler's `init`, as a pytree.
        sampler_sample: The sampler's `sample`, as a pytree.
        dropout: As in `nn.Transformer`.
        first_row: The number of the first row, which the seed decides.
        encoder: The architecture of every encoder.
        dim: The length of the vectors.
        length: The length of a row.
        negatives: How many negatives a step shares. `None` is the full softmax.
        pair_loss: A function like `losses.bpr` to use instead of the sampled softmax.
        skip_seen: Whether an item that a user has had is a negative in only one step of sixteen.
    """

    tasks: dict[str, Task]
    embedding: Embedding
    contrast: Contrast | None
    counts: jax.Array
    sampler_init: Callable[..., Any]
    sampler_sample: Callable[..., tuple[jax.Array, jax.Array]]
    dropout: tuple[float, float]
    first_row: jax.Array
    encoder: nn.Transformer = dataclasses.field(metadata=_STATIC)
    dim: int = dataclasses.field(metadata=_STATIC)
    length: int = dataclasses.field(metadata=_STATIC)
    negatives: int | None = dataclasses.field(metadata=_STATIC)
    pair_loss: Callable[..., jax.Array] | None = dataclasses.field(metadata=_STATIC)
    skip_seen: bool = dataclasses.field(metadata=_STATIC)

    stats_size = 1

    @property
    def STATS(self) -> tuple[str, ...]:
        others = [f"{name}_loss" for name in sorted(self.tasks) if name != "main"]
        return ("loss", *others, *(["contrastive_loss"] if self.contrast else []))

    def refresh(self, params: Params) -> Any:
        if self.negatives is None:
            return None
        return self.sampler_init(self.embedding.for_sampler(params), self.counts)

    def draw(self, key: jax.Array, params: Params, state: Any, steps: jax.Array) -> Batch:
        draw = functools.partial(self._draw, state)
        return jax.vmap(draw)(jax.random.split(key, len(steps)), steps)

    def _draw(self, state: Any, key: jax.Array, step: jax.Array) -> Batch:
        sampler_key, dropout_key = jax.random.split(key)
        rows = {}
        for name, task in self.tasks.items():
            numbers = self.first_row + step * task.rows + jnp.arange(task.rows, dtype=jnp.uint32)
            rows[name] = task.stream.rows(numbers, self.length)
        negatives, log_q = jnp.arange(len(self.counts), dtype=jnp.int32), None
        if self.negatives is not None:
            drawn = self.sampler_sample(
                sampler_key, state, jnp.zeros((1, self.dim)), self.negatives
            )
            negatives, log_q = drawn[0][0], drawn[1][0]
        scored = {"negatives": negatives, "targets": {name: rows[name].target for name in rows}}
        contrasted = None
        if self.contrast:
            scored["dislikes"], contrasted = self.contrast.dislikes.around(rows["main"])
        read = {name: rows[name].item for name in rows}
        tables, inputs = self.embedding.draw(jax.random.fold_in(key, 0), rows["main"], read, scored)
        return Batch(
            tables,
            _Inputs(rows, negatives, log_q, contrasted, inputs, dropout_key, step.astype(int)),
        )

    def loss(
        self, vectors: dict[str, Any], dense: dict[str, Any], inputs: _Inputs, progress: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        read, scored = self.embedding.vectors(vectors, dense, inputs.embedding)
        total, means = jnp.zeros((), jnp.float32), {}
        for number, (name, task) in enumerate(sorted(self.tasks.items())):
            weights = {"params": {"positions": dense["main"]["positions"], **dense[name]}}
            keys = {"dropout": jax.random.fold_in(inputs.key, number)}
            place, targets = inputs.rows[name].place, scored["targets"][name]
            states: Any = self.encoder.apply(weights, read[name], place, self.dropout, rngs=keys)
            values = self._next_item(name, states, targets, scored["negatives"], inputs)
            total += task.weight * values.sum()
            means["loss" if name == "main" else f"{name}_loss"] = values.mean()
            if name != "main":
                continue
            for queries, shares in self.embedding.branches(states, dense, inputs.embedding):
                total += shares @ self._next_item(
                    name, queries, targets, scored["negatives"], inputs
                )
            if self.contrast:
                values = _contrast(self.contrast, states, targets, scored["dislikes"], inputs)
                total += self.contrast.weight * values.sum()
                means["contrastive_loss"] = values.mean()
        return total, jnp.stack([means[name] for name in self.STATS])[:, None]

    def _next_item(
        self,
        name: str,
        states: jax.Array,
        targets: jax.Array,
        negatives: jax.Array,
        inputs: _Inputs,
    ) -> jax.Array:
        rows, queries = inputs.rows[name], states.reshape(-1, states.shape[-1])
        wanted = rows.target.ravel()

        def unseen(items: jax.Array) -> jax.Array:
            if not self.skip_seen:
                return jnp.ones((), bool)
            seen = self.tasks[name].stream.has_seen(rows, items).reshape(len(queries), -1)
            # Or nothing would ever teach that the item before the last one does not come next.
            return ~seen | ((items + inputs.step) % _SEEN_SHARE == 0)

        if self.negatives is None:
            return losses.full_softmax(queries, negatives, wanted, where=unseen)
        positive = jnp.sum(queries * targets.reshape(queries.shape), axis=-1)
        # As columns, their gradient is a product that a CPU computes several times as fast.
        negative = queries @ lax.optimization_barrier(lax.optimization_barrier(negatives).T)
        where = unseen(inputs.negatives)
        if self.pair_loss is None:
            ids = (wanted, inputs.negatives)
            return losses.sampled_softmax(
                positive, negative, ids=ids, log_q=inputs.log_q, where=where
            )
        where &= inputs.negatives != wanted[:, None]
        return self.pair_loss(positive, negative=negative, weights=where / self.negatives)


def _contrast(
    term: Contrast, states: jax.Array, targets: jax.Array, dislikes: jax.Array, inputs: _Inputs
) -> jax.Array:
    def one(query: jax.Array, target: jax.Array, others: jax.Array, where: jax.Array) -> jax.Array:
        settings: Any = {"similarity": term.similarity, "temperature": term.temperature}
        return losses.contrastive(query, target, others, where=where, **settings)

    # A row's entries share its dislikes, which makes the scores one matrix product.
    return jax.vmap(jax.vmap(one, (0, 0, None, 0)))(states, targets, dislikes, inputs.contrasted)


def output_vectors(tables: dict[str, Any]) -> Any:
    """The item vectors that states are scored against."""
    return tables["item"] + tables["output"] if "output" in tables else tables["item"]
