"""The `Embedding` of a sequence model that reads features and dislikes."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from recjax import nn
from recjax.indexing import take, take_rows
from recjax.models.sides import Read, Sides, content_layers
from recjax.models.stream import Rows
from recjax.training import Params


class _Inputs(NamedTuple):
    read: Read
    items: Any
    places: jax.Array | None
    disliked: jax.Array | None
    weights: jax.Array | None


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Described:
    """Items are their ids gated against their content. Dislikes are marked.

    Attributes:
        sides: The items' features, and the cold sampling.
        disliked: Which entries of the stream are dislikes, if any are.
        rebalanced: If there is a second branch, the weight in it of each item as a target.
        dim: The length of the vectors.
        tied: Whether there is no table `output`.
        gated: Whether a gate weighs id against content, instead of their being added.
    """

    sides: Sides
    disliked: jax.Array | None
    rebalanced: jax.Array | None
    dim: int = dataclasses.field(metadata={"static": True})
    tied: bool = dataclasses.field(metadata={"static": True})
    gated: bool = dataclasses.field(metadata={"static": True})

    def init(self, key: jax.Array) -> dict[str, Any]:
        """The dense weights."""
        vector = jnp.zeros((1, self.dim), jnp.float32)
        keys, dense = jax.random.split(key, 3), {}
        if self.sides.bags:
            dense["item"] = content_layers(self.dim).init(keys[0], vector)
        if self.gated:
            dense["gate"] = nn.Gate().init(keys[2], jnp.zeros((1, 3), jnp.float32))
        for name, wanted in (("dislike", self.disliked), ("branch", self.rebalanced)):
            if wanted is not None:
                dense[name] = nn.Residual().init(keys[2], vector)
        return {name: weights["params"] for name, weights in dense.items()}

    def draw(self, key: jax.Array, rows: Rows, read: Any, scored: Any) -> tuple[Any, _Inputs]:
        items = jnp.concatenate([part.ravel() for part in jax.tree.leaves((read, scored))])
        places, bags = None, self.sides.bags.get("item")
        if bags is not None and len(bags.values) < len(items):
            # The tower then runs once for each item of the catalogue.
            places, items = items, jnp.arange(len(bags.values), dtype=jnp.int32)
        tables, drawn = self.sides.draw_for(key, {"item": items})
        if self.gated:
            tables["item_frequency"] = items
        if not self.tied:
            tables["output"] = scored
        disliked = None if self.disliked is None else take(self.disliked, rows.position)
        weights = None if self.rebalanced is None else take(self.rebalanced, rows.target).ravel()
        return tables, _Inputs(drawn, (read, scored), places, disliked, weights)

    def vectors(self, vectors: dict[str, Any], dense: Any, inputs: _Inputs) -> tuple[Any, Any]:
        ids, content = self.sides.inputs("item", vectors, dense, inputs.read, self.dim)
        warm = ~inputs.read.cold["item"][:, None]
        fused = item_vectors(
            dense, ids * warm, content, lax.stop_gradient(vectors.get("item_frequency")), warm
        )
        if inputs.places is not None:
            fused, warm = take_rows(fused, inputs.places), take(warm, inputs.places)
        (read, scored), (_, own) = _unravel(inputs.items, fused), _unravel(inputs.items, warm)
        if not self.tied:
            scored = jax.tree.map(
                lambda x, extra, own: x + extra * own, scored, vectors["output"], own
            )
        if inputs.disliked is not None:
            read = {"main": marked(dense, read["main"], inputs.disliked)}
        return read, scored

    def branches(self, states: jax.Array, dense: Any, inputs: _Inputs) -> list[tuple[Any, Any]]:
        if inputs.weights is None:
            return []
        return [(nn.Residual().apply({"params": dense["branch"]}, states), inputs.weights)]

    def for_sampler(self, params: Params) -> jax.Array:
        return params.tables["item_ids"]


def item_vectors(dense: Any, ids: Any, content: Any, frequency: Any, warm: Any) -> Any:
    """The vectors that an encoder reads. `ids` is zero where `warm`, `[n, 1]`, is false."""
    if content is None or "gate" not in dense:
        return ids if content is None else ids + content
    gate: Any = nn.Gate().apply({"params": dense["gate"]}, frequency * warm)
    return 2 * (gate[0][:, None] * ids + gate[1][:, None] * content)


def marked(dense: Any, vectors: Any, disliked: Any) -> Any:
    """The vectors of events, of which dislikes pass through a layer of their own."""
    layer = dense["dislike"]["Dense_0"]
    return vectors + disliked[..., None] * (vectors @ layer["kernel"] + layer["bias"])


def _unravel(tree: Any, rows: jax.Array) -> Any:
    """Rows in the shapes of the arrays of a tree, which lay end to end."""
    parts, layout = jax.tree.flatten(tree)
    pieces = jnp.split(rows, np.cumsum([part.size for part in parts])[:-1])
    return jax.tree.unflatten(
        layout, [x.reshape(*part.shape, -1) for x, part in zip(pieces, parts, strict=True)]
    )
