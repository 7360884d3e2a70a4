"""The host side of training: compiling, and running the epochs."""

import concurrent.futures
import dataclasses
import math
from collections.abc import Callable, Iterator

import numpy as np
from jax.sharding import Mesh

from recjax import limits, sharding
from recjax.training import steps
from recjax.training.objective import Params
from recjax.training.progress import RUNAWAY, Monitor, Progress, Trained, diverged

_BLOCKS_PER_CALL = 256
_BLOCKS_PER_TIMED_CALL = 8


@dataclasses.dataclass(frozen=True)
class Plan:
    """How long to train.

    Attributes:
        epochs: How many epochs there are.
        blocks: The blocks of an epoch.
        steps: The steps of a block, whose batches are drawn together.
        refresh_every: After how many blocks `Objective.refresh` runs again.
        patience: After how many validation scores without a new best training stops.
    """

    epochs: int
    blocks: int
    steps: int
    refresh_every: int
    patience: int = 5

    @classmethod
    def stepwise(cls, epochs: int, steps: int, *, patience: int) -> "Plan":
        """Epochs of `steps` steps that are drawn one by one, with a single refresh at the start."""
        return cls(epochs, steps, 1, max(epochs * steps, 1), patience)

    def calls(self, epoch: int, size: int = _BLOCKS_PER_CALL) -> Iterator[tuple[int, int]]:
        """The ranges of blocks in which an epoch (from 1) runs. Each refresh starts a new one."""
        first, end = (epoch - 1) * self.blocks, epoch * self.blocks
        while first < end:
            refresh = (first // self.refresh_every + 1) * self.refresh_every
            stop = min(first + size, refresh, end)
            yield first, stop
            first = stop


def train(
    learner: steps.Learner,
    shapes: Params,
    plan: Plan,
    start: Callable[[], Params],
    *,
    seed: int,
    monitor: Monitor,
) -> Trained:
    """Trains from `start()`, which runs while the steps compile.

    With validation, it stops when the plan's patience runs out, and returns the best weights.
    Under a deadline the schedule is compressed to the blocks that there is time for. With
    several devices, each holds a part of every table's rows and takes a part of every batch.

    Args:
        learner: The objective and its optimisers.
        shapes: The weights as `jax.ShapeDtypeStruct`.
        plan: How long to train.
        start: Returns the initial weights.
        seed: Decides every random draw.
        monitor: Validation and progress.
    """
    limits.check_tables(sum(table.size for table in shapes.tables.values()))
    mesh, sizes = sharding.mesh(), {name: len(table) for name, table in shapes.tables.items()}

    def unpadded(params: Params) -> Params:
        return Params({name: params.tables[name][: sizes[name]] for name in sizes}, params.dense)

    progress = Progress(monitor.seeing(unpadded), plan.epochs, plan.patience)
    words = sharding.put(mesh, np.random.SeedSequence(seed).generate_state(2))
    learner = sharding.put(mesh, dataclasses.replace(learner, mesh=mesh))
    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        initial = pool.submit(lambda: monitor.warm(start()))
        if plan.epochs:
            refresh, run = steps.trace(learner, shapes, plan.steps)
            refreshing = pool.submit(steps.compiled, refresh.lower())
            run_blocks = steps.compiled(run.lower())
        state = learner.placed(learner.init(_padded(mesh, initial.result())))
        del initial  # a second copy of every table

    total = plan.epochs * plan.blocks
    size = _BLOCKS_PER_CALL if monitor.deadline == math.inf else _BLOCKS_PER_TIMED_CALL
    with progress:
        sampler_state = refreshing.result()(learner.objective, state.params) if total else None
        done, params, (rest, sampler_state) = progress.resumed(
            state.params, (state[1:], sampler_state)
        )
        state = steps.TrainState(params, *rest)
        del params, rest
        if not done:
            progress.record(0, state.params, {})
        while done * plan.blocks < total and not progress.stopped:
            sums, done = np.zeros(len(learner.objective.STATS)), done + 1
            for first, stop in plan.calls(done, size):
                if first and first % plan.refresh_every == 0:
                    sampler_state = refreshing.result()(learner.objective, state.params)
                stop = min(stop, total)
                blocks = sharding.put(mesh, np.array([first, stop, total], np.int32))
                state, stats = run_blocks(learner, state, sampler_state, words, blocks)
                sums += np.asarray(stats, np.float64).mean(axis=1)
                means = sums / ((stop - (done - 1) * plan.blocks) * plan.steps)
                if not np.abs(means).max() < RUNAWAY:
                    raise diverged(f"in epoch {done}")
                progress.advance(stop / plan.blocks)
                total = round(progress.affordable(stop / plan.blocks) * plan.blocks)
                if stop >= total:
                    break
            record = dict(zip(learner.objective.STATS, means.tolist(), strict=True))
            progress.record(
                stop / plan.blocks if stop % plan.blocks else done, state.params, record
            )
            progress.keep(done, state.params, (state[1:], sampler_state))
    params, history = progress.result(state.params)
    return Trained(unpadded(params), history)


def _padded(mesh: Mesh | None, params: Params) -> Params:
    """With rows of zeros, which no batch reads, so that the tables split evenly."""
    tables = dict(params.tables)
    for name, table in tables.items():
        if extra := sharding.padded_rows(mesh, len(table)) - len(table):
            tables[name] = np.pad(table, ((0, extra), (0, 0)))
    return Params(tables, params.dense)
