"""The optimiser of dense weights: optax's Muon for matrices, and Adam for the rest."""

from typing import Any

import jax
import jax.numpy as jnp
import optax


def _stacks(matrices: Any) -> dict[str, jax.Array]:
    groups: dict[str, list[jax.Array]] = {}
    for matrix in jax.tree.leaves(matrices):
        groups.setdefault(str(matrix.shape), []).append(matrix)
    return {shape: jnp.stack(group) for shape, group in groups.items()}


def _stacked(inner: optax.GradientTransformation) -> optax.GradientTransformation:
    """Treats all matrices of one shape as a batch, which compiles and runs as one."""

    def update(gradients: Any, state: Any, params: Any = None) -> tuple[Any, Any]:
        stacks, state = inner.update(_stacks(gradients), state)
        left = {shape: iter(stack) for shape, stack in stacks.items()}
        return jax.tree.map(lambda matrix: next(left[str(matrix.shape)]), gradients), state

    return optax.GradientTransformation(lambda matrices: inner.init(_stacks(matrices)), update)


def _axes(stacks: Any) -> Any:
    return jax.tree.map(lambda _: optax.contrib.MuonDimensionNumbers(1, 2), stacks)


def _kinds(dense: Any) -> Any:
    return jax.tree.map(lambda weights: "matrix" if weights.ndim == 2 else "other", dense)


_MATRICES = optax.chain(
    _stacked(optax.contrib.scale_by_muon(ns_steps=4, beta=0.9, weight_dimension_numbers=_axes)),
    optax.scale(-3.0),
    optax.add_decayed_weights(-0.05),
)
MUON = optax.partition({"matrix": _MATRICES, "other": optax.adam(1.0, b2=0.98)}, _kinds)
"""At a rate of one, for `Learner.dense_rate` to scale."""
