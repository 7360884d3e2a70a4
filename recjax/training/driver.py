"""The host side of training: epochs, progress, history, early stopping and divergence."""

import concurrent.futures
import dataclasses
import math
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
import tqdm.auto

from recjax.errors import DivergenceError
from recjax.training import steps
from recjax.training.objective import Params

_BLOCKS_PER_CALL = 256
_CHECKS = 20
# An adaptive optimiser can ruin a model without reaching infinity. No sane loss or weight is near.
_RUNAWAY = 1e4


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


@dataclasses.dataclass(frozen=True)
class Monitor:
    """How a training run is watched.

    Attributes:
        validate: Scores weights on validation data; higher is better.
        label: The progress bar's label.
        progress: Whether to show the bar; `None` shows it on a terminal or in a notebook.
    """

    validate: Callable[[Params], float] | None = None
    label: str = "fit"
    progress: bool | None = None


class Trained(NamedTuple):
    """Weights on the host, and one record for each epoch."""

    params: Params
    history: list[dict[str, float]]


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

    With validation, the weights are scored at the start and up to twenty times after it. Training
    stops when the plan's patience runs out, and returns the best weights.

    Args:
        learner: The objective and its optimisers.
        shapes: The weights as `jax.ShapeDtypeStruct`.
        plan: How long to train.
        start: Returns the initial weights.
        seed: Decides every random draw.
        monitor: Validation and progress.
    """
    began = time.perf_counter()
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

    history: list[dict[str, float]] = []
    best = _Best(monitor.validate)
    if monitor.validate:
        history.append({"epoch": 0, **best.check(state.params), "seconds": _since(began)})
    total = plan.epochs * plan.blocks
    with _bar(monitor, plan.epochs) as bar:
        for epoch in range(1, plan.epochs + 1):
            record: dict[str, float] = dict.fromkeys(learner.objective.STATS, 0.0)
            for first, stop in plan.calls(epoch):
                if first % plan.refresh_every == 0:
                    sampler_state = refreshing.result()(learner.objective, state.params)
                blocks = np.array([first, stop, total], np.int32)
                state, sums = run_blocks(learner, state, sampler_state, words, blocks)
                for name, values in zip(record, np.asarray(sums, np.float64), strict=True):
                    record[name] += values.mean() / (plan.blocks * plan.steps)
                if not all(abs(value) < _RUNAWAY for value in record.values()):
                    raise _diverged(f"in epoch {epoch}")
                bar.update(stop / plan.blocks - bar.n)
            if monitor.validate and (plan.epochs - epoch) % math.ceil(plan.epochs / _CHECKS) == 0:
                record |= best.check(state.params)
            bar.set_postfix(record, refresh=False)
            history.append({"epoch": epoch, **record, "seconds": _since(began)})
            if best.checks_since == plan.patience:
                break
    return Trained(best.params or _on_host(state.params), history)


class _Best:
    """The weights that have scored highest on validation data so far."""

    def __init__(self, validate: Callable[[Params], float] | None) -> None:
        self.validate: Any = validate
        self.params: Params | None = None
        self.score = self.trained_score = -math.inf
        self.checks_since = 0

    def check(self, params: Params) -> dict[str, float]:
        params = _on_host(params)
        score = self.validate(params)
        # Early steps may fall below a warm start before they pass it, so it sets no bar to beat.
        if self.params is not None:
            self.checks_since = 0 if score > self.trained_score else self.checks_since + 1
            self.trained_score = max(score, self.trained_score)
        if score >= self.score:
            self.score, self.params = score, params
        return {"validation": score}


def _on_host(params: Params) -> Params:
    """A checked copy, which the next step's update in place cannot change."""
    params = jax.tree.map(np.array, params)
    for weights in jax.tree.leaves(params):
        if not -_RUNAWAY < weights.min() <= weights.max() < _RUNAWAY:
            raise _diverged("by the last step")
    return params


def _diverged(when: str) -> DivergenceError:
    return DivergenceError(
        f"Training diverged {when}: the loss or the weights became huge or NaN. "
        "Lower learning_rate."
    )


def _bar(monitor: Monitor, epochs: int) -> tqdm.tqdm:
    layout = "{l_bar}{bar}| epoch {n:.1f}/{total} [{elapsed}<{remaining}{postfix}]"
    hidden = None if monitor.progress is None else not monitor.progress
    return tqdm.auto.tqdm(total=epochs, desc=monitor.label, bar_format=layout, disable=hidden)


def _since(began: float) -> float:
    return time.perf_counter() - began
