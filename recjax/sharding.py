"""Laying arrays over several devices and hosts. A mesh of `None` is one device, and needs none."""

from typing import Any

import jax
import numpy as np
from jax import lax
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

AXIS = "devices"


def mesh(*, local: bool = False) -> Mesh | None:
    """All devices, or those of this host; none inside `jax.default_device`."""
    devices = jax.local_devices() if local else jax.devices()
    if len(devices) == 1 or jax.default_device.value is not None:
        return None
    return Mesh(np.array(devices), (AXIS,))


def layout(mesh: Mesh, axis: int | None = None) -> NamedSharding:
    """Split along one axis, or else whole on every device."""
    return NamedSharding(mesh, PartitionSpec(*() if axis is None else [*[None] * axis, AXIS]))


def constrained(mesh: Mesh | None, tree: Any, axis: int | None = None) -> Any:
    """Under `jit`, the arrays of a tree in a `layout`. One with too few entries stays whole."""
    if mesh is None:
        return tree

    def laid(array: jax.Array) -> jax.Array:
        split = axis is not None and array.ndim > axis and array.shape[axis] >= mesh.size
        return lax.with_sharding_constraint(array, layout(mesh, axis if split else None))

    return jax.tree.map(laid, tree)


def padded_rows(mesh: Mesh | None, rows: int) -> int:
    """The rows of a table of which every device holds equally many."""
    return rows if mesh is None else rows + -rows % mesh.size


def put(mesh: Mesh | None, tree: Any, axis: int | None = None) -> Any:
    """The arrays of a tree in a `layout`. Every host passes the same values."""
    if mesh is None:
        return jax.device_put(tree)

    def placed(leaf: Any) -> jax.Array:
        array = np.asarray(leaf, jax.dtypes.result_type(leaf))
        target = layout(mesh, axis if array.ndim else None)
        return jax.make_array_from_callback(array.shape, target, lambda part: array[part].copy())

    return jax.tree.map(placed, tree)


def on_host(array: Any) -> np.ndarray:
    """A copy of a whole array. If it spans hosts, all of them have to call this."""
    if isinstance(array, jax.Array) and not array.is_fully_addressable:
        array = multihost_utils.process_allgather(array, tiled=True)
    return np.array(array)


def agreed(value: float) -> float:
    """The first host's value, so that a decision by the clock is the same on all hosts."""
    if jax.process_count() == 1:
        return value
    return float(multihost_utils.broadcast_one_to_all(np.float32(value)))
