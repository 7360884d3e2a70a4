"""The compiled part of training. Nothing in it returns to the host."""

import dataclasses
import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import lax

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
    """

    objective: Objective
    table_optimizer: TableOptimizer
    dense_optimizer: optax.GradientTransformation | None = dataclasses.field(
        default=None, metadata={"static": True}
    )
    dense_rate: float | None = None
    warmup: float | None = None

    def init(self, params: Params) -> TrainState:
        tables = {name: self.table_optimizer.init(table) for name, table in params.tables.items()}
        dense = None
        if self.dense_optimizer:
            dense = _dense_state(self.dense_optimizer, params.dense)
        return TrainState(params, tables, dense)

    def step(
        self, state: TrainState, batch: Batch, progress: jax.Array
    ) -> tuple[TrainState, jax.Array]:
        """One update, whose cost follows the batch and not the tables."""
        tables, dense = dict(state.params.tables), state.params.dense
        vectors = {
            name: jax.tree.map(functools.partial(take_rows, tables[name]), rows)
            for name, rows in batch.rows.items()
        }
        gradient = jax.grad(self.objective.loss, argnums=(0, 1), has_aux=True)
        (row_gradients, dense_gradients), stats = gradient(vectors, dense, batch.inputs, progress)
        row_gradients, dense_gradients = (
            _active(g, batch) for g in (row_gradients, dense_gradients)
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
        return TrainState(Params(tables, dense), table_states, dense_state), stats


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


@jax.jit
def refresh(objective: Objective, params: Params) -> Any:
    return objective.refresh(params)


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
    refreshed = refresh.trace(learner.objective, shapes)
    state = jax.eval_shape(learner.init, shapes)
    seed, blocks = jax.ShapeDtypeStruct((2,), jnp.uint32), jax.ShapeDtypeStruct((3,), jnp.int32)
    return refreshed, run_blocks.trace(
        learner, state, refreshed.out_info, seed, blocks, steps=steps
    )


def compiled(program: jax.stages.Lowered) -> jax.stages.Compiled:
    """Compiles a program, or finds it compiled."""
    return program.compile(_COMPILER_OPTIONS.get(jax.default_backend()))
