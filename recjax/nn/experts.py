"""The towers of the cross decoupling network (Zhang et al. 2023)."""

from typing import Any

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp

from recjax.nn.features import Layers


class Residual(nn.Module):
    """A network that starts as the identity, so that a warm start passes through it.

    Attributes:
        hidden: The widths of its ReLU layers. Without any it is one linear layer.
    """

    hidden: tuple[int, ...] = ()

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        if not self.hidden:
            return x + nn.Dense(x.shape[-1], kernel_init=nn.initializers.zeros)(x)
        first = nn.Dense(self.hidden[0], False, kernel_init=nn.initializers.he_uniform())
        return x + Layers((*self.hidden[1:], x.shape[-1]), gain=0.0)(first(x))


class Experts(nn.Module):
    """One layer for each input, and a gate that weighs them by the item's frequency alone."""

    @nn.compact
    def __call__(
        self, inputs: list[jax.Array], frequency: jax.Array, where: Any = None
    ) -> tuple[list[jax.Array], jax.Array]:
        """Each expert's output, `[n, d]`, and the gate's weights, `[experts, n]`.

        Args:
            inputs: For a memorisation expert the id vectors, for a generalisation expert the
                content vectors; `[n, d]` each.
            frequency: Features of the items' counts, `[n, f]`.
            where: Which experts each item may use, `[experts, n]`.
        """
        chex.assert_equal_shape(inputs)
        return [Residual()(x) for x in inputs], _gate(self, len(inputs), frequency, where)


def _gate(module: nn.Module, size: int, frequency: jax.Array, where: Any = None) -> jax.Array:
    weights = module.param(
        "gate", nn.initializers.zeros, (size * frequency.shape[-1],), jnp.float32
    )
    logits = jnp.sum(weights.reshape(size, 1, -1) * frequency, axis=-1)
    return jax.nn.softmax(logits, axis=0, where=where)


class Gate(nn.Module):
    """The gate of `Experts` alone, between an id and its content."""

    @nn.compact
    def __call__(self, frequency: jax.Array) -> jax.Array:
        """The two weights, `[2, n]`, from features of the items' counts, `[n, f]`."""
        return _gate(self, 2, frequency)


class Bilateral(nn.Module):
    """A head for each branch, on the output of a network that they share."""

    @nn.compact
    def __call__(self, shared: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The queries of the main branch and of the regularising one, `[n, d]` each."""
        return Residual(name="main")(shared), Residual(name="regularizer")(shared)
