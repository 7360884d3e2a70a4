"""Optimisers for tables. They see the gradients of gathered rows, never of a whole table."""

import dataclasses
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import lax

from recjax import indexing


class TableOptimizer(Protocol):
    """A pytree with a pair of pure functions."""

    def init(self, table: jax.Array) -> Any:
        """The state for one table."""

    def update(
        self, table: jax.Array, state: Any, rows: jax.Array, gradients: jax.Array, decay: jax.Array
    ) -> tuple[jax.Array, Any]:
        """The table and state after a step.

        Args:
            table: The weights, `[num_rows, d]`.
            state: From `init` or the last update.
            rows: The rows that were read, `[...]`. The gradients of a repeated row add up.
            gradients: Their gradients, `[..., d]`.
            decay: The schedule's factor on the learning rate.
        """


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class SGD:
    """Plain gradient descent on the rows that a step touches."""

    learning_rate: float

    def init(self, table: jax.Array) -> None:
        return None

    def update(
        self, table: jax.Array, state: None, rows: jax.Array, gradients: jax.Array, decay: jax.Array
    ) -> tuple[jax.Array, None]:
        return indexing.add(table, rows, gradients * (-self.learning_rate * decay)), None


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Adagrad:
    """Adagrad with one accumulator a row: the sum of its gradients' mean squares.

    A batch is accumulated before it is applied, which keeps a row stable that it hits many times.
    """

    learning_rate: float
    initial_accumulator: float = 0.03

    def init(self, table: jax.Array) -> np.ndarray:
        return np.zeros(len(table), np.float32)

    def update(
        self,
        table: jax.Array,
        state: jax.Array,
        rows: jax.Array,
        gradients: jax.Array,
        decay: jax.Array,
    ) -> tuple[jax.Array, jax.Array]:
        state = indexing.add(state, rows, jnp.mean(jnp.square(gradients), axis=-1))
        total = indexing.take(state, rows) + self.initial_accumulator
        # The barrier has the root taken once a row instead of once an element.
        rate = lax.optimization_barrier(-self.learning_rate * decay * lax.rsqrt(total))
        return indexing.add(table, rows, gradients * rate[..., None]), state


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Dense:
    """Any optax transformation, with its own schedule. A step costs as much as the whole table."""

    transformation: optax.GradientTransformation

    def init(self, table: jax.Array) -> optax.OptState:
        return self.transformation.init(table)

    def update(
        self, table: jax.Array, state: Any, rows: jax.Array, gradients: jax.Array, decay: jax.Array
    ) -> tuple[jax.Array, Any]:
        whole = indexing.add(jnp.zeros_like(table), rows, gradients)
        updates, state = self.transformation.update(whole, state, table)
        return optax.apply_updates(table, updates), state
