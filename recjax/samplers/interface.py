"""What a sampler is."""

import numbers
from typing import Any, Protocol, runtime_checkable

import jax

from recjax.errors import check_real


@runtime_checkable
class Sampler(Protocol):
    """A pair of pure functions around a pytree state. The caller handles seen items."""

    def init(self, item_vectors: jax.Array, counts: jax.Array) -> Any:
        """The state for `[num_items, d]` vectors and `[num_items]` counts. Call it to refresh."""

    def sample(
        self, key: jax.Array, state: Any, queries: jax.Array, n: int
    ) -> tuple[jax.Array, jax.Array]:
        """Draws `n` items for each of `[b, d]` queries: rows and log-probabilities, `[b, n]`."""


def settle_numbers(sampler: Any, *names: str, zero: bool = False) -> None:
    """Checks settings of a frozen sampler and makes them floats, so that all trace alike."""
    for name in names:
        # JAX rebuilds a pytree around tracers and placeholders, which are not to be judged.
        if isinstance(value := getattr(sampler, name), numbers.Real | str):
            check_real(name, value, zero=zero)
            object.__setattr__(sampler, name, float(value))
