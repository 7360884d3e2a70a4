"""The host side of training: compiling, and running the epochs."""

import concurrent.futures
import dataclasses
from collections.abc import Callable, Iterator

import jax
import numpy as np

from recjax.training import steps
from recjax.training.objective import Params
from recjax.training.progress import RUNAWAY, Monitor, Progress, Trained, diverged

_BLOCKS_PER_CALL = 256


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

    def calls(self, epoch: int) -> Iterator[tuple[int, int]]:
        """The ranges of blocks in which an epoch (from 1) runs. Each refresh starts a new one."""
        first, end = (epoch - 1) * self.blocks, epoch * self.blocks
        while first < end:
            refresh = (first // self.refresh_every + 1) * self.refresh_every
            stop = min(first + _BLOCKS_PER_CALL, refresh, end)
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

    Args:
        learner: The objective and its optimisers.
        shapes: The weights as `jax.ShapeDtypeStruct`.
        plan: How long to train.
        start: Returns the initial weights.
        seed: Decides every random draw.
        monitor: Validation and progress.
    """
    progress = Progress(monitor, plan.epochs, plan.patience)
    words = np.random.SeedSequence(seed).generate_state(2)
    learner = jax.device_put(learner)
    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        initial = pool.submit(start)
        if plan.epochs:
            refresh, run = steps.trace(learner, shapes, plan.steps)
            refreshing = pool.submit(steps.compiled, refresh.lower())
            run_blocks = steps.compiled(run.lower())
        state = jax.device_put(learner.init(initial.result()), may_alias=False)
        del initial  # a second copy of every table

    total = plan.epochs * plan.blocks
    with progress:
        progress.record(0, state.params, {})
        for epoch in range(1, plan.epochs + 1):
            record: dict[str, float] = dict.fromkeys(learner.objective.STATS, 0.0)
            for first, stop in plan.calls(epoch):
                if first % plan.refresh_every == 0:
                    sampler_state = refreshing.result()(learner.objective, state.params)
                blocks = np.array([first, stop, total], np.int32)
                state, sums = run_blocks(learner, state, sampler_state, words, blocks)
                for name, values in zip(record, np.asarray(sums, np.float64), strict=True):
                    record[name] += values.mean() / (plan.blocks * plan.steps)
                if not all(abs(value) < RUNAWAY for value in record.values()):
                    raise diverged(f"in epoch {epoch}")
                progress.advance(stop / plan.blocks)
            progress.record(epoch, state.params, record)
            if progress.stopped:
                break
    return progress.result(state.params)
