"""What a sampler is."""

from typing import Any, Protocol, runtime_checkable

import jax


@runtime_checkable
class Sampler(Protocol):
    """A pair of pure functions around a pytree state. The caller handles seen items."""

    def init(self, item_vectors: jax.Array, counts: jax.Array) -> Any:
        """The state for `[num_items, d]` vectors and `[num_items]` counts. Call it to refresh."""

    def sample(
        self, key: jax.Array, state: Any, queries: jax.Array, n: int
    ) -> tuple[jax.Array, jax.Array]:
        """Draws `n` items for each of `[b, d]` queries: rows and log-probabilities, `[b, n]`."""
