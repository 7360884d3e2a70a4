"""Laying arrays over several devices and hosts. A mesh of `None` is one device, and needs none."""

from collections.abc import Callable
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


def block_factor() -> int:
    """How many times as much work as suits a CPU's cache to give the device in one call."""
    return 1 if jax.default_backend() == "cpu" else 8


def on_this_device(run: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """`run` for another thread, which would not know this one's `jax.default_device`."""
    device = jax.default_device.value

    def moved(part: Any) -> Any:
        with jax.default_device(device):
            return run(part)

    return moved


def layout(mesh: Mesh, shape: tuple[int, ...], axis: int | None = None) -> NamedSharding:
    """Split along an axis if that gives equal parts, and else whole on every device."""
    if axis is None or len(shape) <= axis or not shape[axis] or shape[axis] % mesh.size:
        return NamedSharding(mesh, PartitionSpec())
    return NamedSharding(mesh, PartitionSpec(*[None] * axis, AXIS))


def constrained(mesh: Mesh | None, tree: Any, axis: int | None = None) -> Any:
    """Under `jit`, the arrays of a tree in a `layout`."""
    if mesh is None:
        return tree
    return jax.tree.map(
        lambda x: lax.with_sharding_constraint(x, layout(mesh, x.shape, axis)), tree
    )


def shared_out(mesh: Mesh | None, batch: Any) -> Any:
    """Under `jit`, the arrays of a batch split along their first axis. Parts may be unequal."""
    if mesh is None:
        return batch

    def laid(array: jax.Array) -> jax.Array:
        shape = (mesh.size * (len(array) >= mesh.size),) if array.ndim else ()
        return lax.with_sharding_constraint(array, layout(mesh, shape, 0))

    return jax.tree.map(laid, batch)


def padded_rows(mesh: Mesh | None, rows: int) -> int:
    """The rows of a table of which every device holds equally many."""
    return rows if mesh is None else rows + -rows % mesh.size


def put(mesh: Mesh | None, tree: Any, axis: int | None = None) -> Any:
    """The arrays of a tree in a `layout`. Every host passes the same values."""
    if mesh is None:
        return jax.device_put(tree)

    def placed(leaf: Any) -> jax.Array:
        array = np.asarray(leaf, jax.dtypes.result_type(leaf))
        target = layout(mesh, array.shape, axis)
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
