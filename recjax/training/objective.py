"""What a model tells the training loop."""

from typing import Any, NamedTuple, Protocol

import jax


class Params(NamedTuple):
    """A model's weights.

    Attributes:
        tables: Named `[rows, d]` arrays. A step reads and writes only the rows in its batch.
        dense: Nested dicts of any other weights, such as those of a Flax module.
    """

    tables: dict[str, Any]
    dense: dict[str, Any]


class Batch(NamedTuple):
    """The input of one step.

    Attributes:
        rows: For each table, which rows the step reads: an array of any shape, or a pytree of such
            arrays. Repeats are allowed.
        inputs: A pytree of whatever else the loss needs.
        active: For training in phases: whether the step may change a table, or a branch of the
            dense weights, by its name. Those that are left out always change.
    """

    rows: dict[str, Any]
    inputs: Any = None
    active: dict[str, Any] | None = None


class Objective(Protocol):
    """A pytree whose leaves are the training data and settings. They are traced values."""

    @property
    def STATS(self) -> tuple[str, ...]:
        """The names of the numbers that `loss` reports."""

    @property
    def stats_size(self) -> int:
        """How many values of each of them a step reports."""

    def refresh(self, params: Params) -> Any:
        """State that is too costly to compute at each step, such as a sampler's."""

    def draw(self, key: jax.Array, params: Params, state: Any, steps: jax.Array) -> Batch:
        """The batches of the steps with these numbers (uint32, from 0), on a leading axis."""

    def loss(
        self, vectors: dict[str, Any], dense: dict[str, Any], inputs: Any, progress: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        """What to minimise, and the `STATS` as `[len(STATS), stats_size]`, to be averaged.

        Args:
            vectors: For each table, the rows that the batch named, `[..., d]`, in the same tree.
            dense: The dense weights.
            inputs: The batch's inputs.
            progress: How much of the training is done, from 0 to 1.
        """
