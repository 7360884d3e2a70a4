"""The compiled part of training. Nothing in it returns to the host."""

import dataclasses
import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import lax
from jax.sharding import Mesh

from recjax import sharding
from recjax.indexing import take_rows
from recjax.training.keys import GENERATOR
from recjax.training.objective import Batch, Objective, Params
from recjax.training.optimizers import TableOptimizer

_COMPILER_OPTIONS: dict[str, dict[str, Any]] = {
    # Every kernel takes about as long to compile, and hoisting invariants out of the loops makes a
    # dozen that save nothing. The two options cut a third of the wait at no cost in speed. Before
    # jax 0.12, the expander would drop barriers ahead of the fusions that they are there to stop.
    "cpu": {
        "xla_disable_hlo_passes": "while-loop-invariant-code-motion,cse_barrier_expander",
        "xla_backend_optimization_level": 2,
    },
    # Atomic adds would sum a repeated row in any order, so one seed would give many models.
    "gpu": {"xla_gpu_exclude_nondeterministic_ops": True},
}


class TrainState(NamedTuple):
    """The weights and the states of their optimisers."""

    params: Params
    tables: dict[str, Any]
    dense: optax.OptState


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Learner:
    """An objective with its optimisers.

    Attributes:
        objective: What to minimise.
        table_optimizer: For every table.
        dense_optimizer: For the dense weights, if there are any.
        dense_rate: If given, the dense updates are multiplied by it and by the tables' schedule.
        warmup: Over which share of the training the rate rises, before it falls linearly to zero.
        mesh: The devices over which the tables' rows and the batches are split. `train` sets it.
    """

    objective: Objective
    table_optimizer: TableOptimizer
    dense_optimizer: optax.GradientTransformation | None = dataclasses.field(
        default=None, metadata={"static": True}
    )
    dense_rate: float | None = None
    warmup: float | None = None
    mesh: Mesh | None = dataclasses.field(default=None, metadata={"static": True})

    def init(self, params: Params) -> TrainState:
        tables = {name: self.table_optimizer.init(table) for name, table in params.tables.items()}
        dense = None
        if self.dense_optimizer:
            dense = _dense_state(self.dense_optimizer, params.dense)
        return TrainState(params, tables, dense)

    def placed(self, state: TrainState) -> TrainState:
        """A copy of a state from the host on the devices. It is updated in place from then on."""
        if self.mesh is None:
            return jax.device_put(state, may_alias=False)
        tables, states = sharding.put(self.mesh, (state.params.tables, state.tables), 0)
        dense, dense_state = sharding.put(self.mesh, (state.params.dense, state.dense))
        return TrainState(Params(tables, dense), states, dense_state)

    def step(
        self, state: TrainState, batch: Batch, progress: jax.Array
    ) -> tuple[TrainState, jax.Array]:
        """One update, whose cost follows the batch and not the tables."""
        tables, dense = dict(state.params.tables), state.params.dense
        # Every device looks up all rows of the batch in its part of a table, so no table moves.
        whole = functools.partial(sharding.constrained, self.mesh)
        batch = batch._replace(rows=whole(batch.rows))
        vectors = {
            name: jax.tree.map(functools.partial(take_rows, tables[name]), rows)
            for name, rows in batch.rows.items()
        }
        vectors = sharding.shared_out(self.mesh, whole(vectors))
        gradient = jax.grad(self.objective.loss, argnums=(0, 1), has_aux=True)
        (row_gradients, dense_gradients), stats = gradient(vectors, dense, batch.inputs, progress)
        row_gradients, dense_gradients = (
            whole(_active(g, batch)) for g in (row_gradients, dense_gradients)
        )
        table_states, dense_state = dict(state.tables), state.dense
        decay = 1 - progress
        if self.warmup is not None:
            decay = jnp.minimum(decay / (1 - self.warmup), progress / self.warmup + 0.01)
        for name, rows in batch.rows.items():
            gradients = _joined(row_gradients[name], tables[name].shape[1:])
            tables[name], table_states[name] = self.table_optimizer.update(
                tables[name], table_states[name], _joined(rows, ()), gradients, decay
            )
        if self.dense_optimizer:
            updates, dense_state = self.dense_optimizer.update(dense_gradients, dense_state, dense)
            if self.dense_rate is not None:
                updates = optax.tree.scale(self.dense_rate * decay, updates)
            dense = optax.apply_updates(dense, _active(updates, batch))
        tables, table_states = sharding.constrained(self.mesh, (tables, table_states), 0)
        return TrainState(Params(tables, whole(dense)), table_states, whole(dense_state)), whole(
            stats
        )


@functools.partial(jax.jit, static_argnames="optimizer")
def _dense_state(optimizer: optax.GradientTransformation, dense: dict[str, Any]) -> optax.OptState:
    return optimizer.init(dense)


def _active(changes: dict[str, Any], batch: Batch) -> dict[str, Any]:
    active = batch.active or {}
    return {
        name: optax.tree.scale(active[name], change) if name in active else change
        for name, change in changes.items()
    }


def _joined(tree: Any, shape: tuple[int, ...]) -> jax.Array:
    """The arrays of a tree as one, so that a table is updated once for all of its reads."""
    parts = jax.tree.leaves(tree)
    if len(parts) == 1:
        return parts[0]
    # Fused with the join, the arithmetic behind the parts would not be vectorised on a CPU.
    return jnp.concatenate([part.reshape(-1, *shape) for part in lax.optimization_barrier(parts)])


@functools.partial(jax.jit, static_argnames=("mesh", "sizes"))
def refresh(
    objective: Objective, params: Params, mesh: Mesh | None, sizes: tuple[tuple[str, int], ...]
) -> Any:
    """`Objective.refresh` on the tables without their padding."""
    state = objective.refresh(
        Params({name: params.tables[name][:size] for name, size in sizes}, params.dense)
    )
    return jax.tree.map(lambda x: sharding.constrained(mesh, x, _state_axis(x)), state)


def _state_axis(state: Any) -> int | None:
    """A matrix in a sampler's state is as large as a table, so it is split."""
    return 0 if state.ndim > 1 else None


@functools.partial(jax.jit, static_argnames="steps", donate_argnames="state")
def run_blocks(
    learner: Learner,
    state: TrainState,
    sampler_state: Any,
    seed: jax.Array,
    blocks: jax.Array,
    *,
    steps: int,
) -> tuple[TrainState, jax.Array]:
    """Runs blocks of `steps` steps. A block's batches are drawn at once, which is much faster.

    Args:
        learner: The objective and optimisers.
        state: Updated in place.
        sampler_state: From `refresh`.
        seed: Two uint32 words. A block's random numbers depend on them and its number alone.
        blocks: The first block to run, the one to stop before, and how many the training has.
        steps: The steps of a block.

    Returns:
        The new state, and the objective's numbers summed over the steps.
    """
    objective = learner.objective
    key = jax.random.wrap_key_data(seed, impl=GENERATOR)

    def block(number: jax.Array, carry: tuple[TrainState, jax.Array]) -> Any:
        numbers = number.astype(jnp.uint32) * steps + jnp.arange(steps, dtype=jnp.uint32)
        batches = objective.draw(
            jax.random.fold_in(key, number), carry[0].params, sampler_state, numbers
        )

        def step(carry: tuple[TrainState, jax.Array], batch: Batch) -> Any:
            state, stats = learner.step(carry[0], batch, number / blocks[2])
            return (state, carry[1] + stats.astype(jnp.float32)), None

        return lax.scan(step, carry, batches)[0]

    sums = jnp.zeros((len(objective.STATS), objective.stats_size), jnp.float32)
    return lax.fori_loop(blocks[0], blocks[1], block, (state, sums))


def trace(learner: Learner, shapes: Params, steps: int) -> tuple[Any, Any]:
    """`refresh` and `run_blocks`, traced and ready to lower for any platform."""
    mesh, sizes = learner.mesh, tuple((name, len(table)) for name, table in shapes.tables.items())

    def described(axis: int | None, like: Any) -> jax.ShapeDtypeStruct:
        layout = mesh and sharding.layout(mesh, like.shape, axis)
        return jax.ShapeDtypeStruct(
            like.shape, like.dtype, sharding=layout, weak_type=like.weak_type
        )

    padded = {
        name: jax.ShapeDtypeStruct(
            (sharding.padded_rows(mesh, len(table)), *table.shape[1:]), table.dtype
        )
        for name, table in shapes.tables.items()
    }
    state = jax.eval_shape(learner.init, Params(padded, shapes.dense))
    split = jax.tree.map(functools.partial(described, 0), (state.params.tables, state.tables))
    whole = jax.tree.map(functools.partial(described, None), (state.params.dense, state.dense))
    state = TrainState(Params(split[0], whole[0]), split[1], whole[1])
    refreshed = refresh.trace(learner.objective, state.params, mesh, sizes)
    sampler_state = jax.tree.map(lambda x: described(_state_axis(x), x), refreshed.out_info)
    seed, blocks = jax.ShapeDtypeStruct((2,), jnp.uint32), jax.ShapeDtypeStruct((3,), jnp.int32)
    seed, blocks = described(None, seed), described(None, blocks)
    return refreshed, run_blocks.trace(learner, state, sampler_state, seed, blocks, steps=steps)


def compiled(program: jax.stages.Lowered) -> jax.stages.Compiled:
    """Compiles a program, or finds it compiled."""
    return program.compile(_COMPILER_OPTIONS.get(jax.default_backend()))
