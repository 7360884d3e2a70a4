"""Watching a fit: its progress bar, its history, and when to stop."""

import dataclasses
import math
import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import numpy as np
import tqdm.auto

from recjax import sharding
from recjax.errors import DivergenceError
from recjax.training.checkpoints import Checkpoints
from recjax.training.objective import Params

# An adaptive optimiser can ruin a model without reaching infinity. No sane loss or weight is near.
RUNAWAY = 1e4


@dataclasses.dataclass(frozen=True)
class Monitor:
    """How a training run is watched, limited and resumed.

    Attributes:
        measure: Given weights and their epoch, numbers for the history. The one named
            `"validation"`, if there is one, decides which weights to keep; higher is better.
        label: The progress bar's label.
        progress: Whether to show the bar; `None` shows it on a terminal or in a notebook.
        checks: At most how often the weights are measured after the start.
        deadline: The `time.perf_counter` by which training has to end.
        checkpoints: Where its state is kept.
        warm: Turns the initial weights into those to start from.
    """

    measure: Callable[[Params, float], Mapping[str, float]] | None = None
    label: str = "fit"
    progress: bool | None = None
    checks: int = 20
    deadline: float = math.inf
    checkpoints: Checkpoints | None = None
    warm: Callable[[Params], Params] = lambda params: params

    def seeing(self, served: Callable[[Params], Params]) -> "Monitor":
        """For a model that serves other weights than it trains."""
        measure = self.measure
        return dataclasses.replace(self, measure=measure and (lambda p, n: measure(served(p), n)))


class Trained(NamedTuple):
    """Weights on the host, and one record for each epoch."""

    params: Params
    history: list[dict[str, float]]


class Progress:
    """The weights are measured at the start and up to `Monitor.checks` times after it.

    Attributes:
        history: A record for each epoch. Its seconds leave out the time spent measuring.
        best: The weights that have scored highest on validation data so far.
    """

    def __init__(self, monitor: Monitor, epochs: int, patience: int) -> None:
        self._monitor, self._epochs, self._patience = monitor, epochs, patience
        self._began, self._last = time.perf_counter(), float(epochs)
        self.history: list[dict[str, float]] = []
        self.best: Params | None = None
        self._timed: tuple[float, float] | None = None

    def __enter__(self) -> "Progress":
        layout = "{l_bar}{bar}| epoch {n:.1f}/{total} [{elapsed}<{remaining}{postfix}]"
        hidden = None if self._monitor.progress is None else not self._monitor.progress
        self._bar = tqdm.auto.tqdm(
            total=self._epochs, desc=self._monitor.label, bar_format=layout, disable=hidden
        )
        return self

    def __exit__(self, *_: Any) -> None:
        self._bar.close()

    def advance(self, epochs: float) -> None:
        """Shows that this many epochs are done."""
        self._bar.update(epochs - self._bar.n)

    def affordable(self, done: float) -> float:
        """How many epochs in all end before the deadline, at the pace since the first call."""
        if self._monitor.deadline < math.inf:
            now = time.perf_counter()
            self._timed = began, first = self._timed or (now, done)
            pace = (done - first) / (now - began) if done > first else math.inf
            left = self._monitor.deadline - now
            self._last = sharding.agreed(min(done + (left * pace if left > 0 else 0), self._epochs))
        return self._last

    def resumed(self, params: Params, state: Any) -> tuple[int, Params, Any]:
        """The epochs that a checkpoint has done, its weights and its other state; else these."""
        checkpoints = self._monitor.checkpoints
        if checkpoints is None or (notes := checkpoints.notes()) is None:
            return 0, params, state
        params, state, best = checkpoints.state(
            (params, state, _on_host(params) if notes["best"] else None)
        )
        self.history, self.best = notes["history"], best
        self._began -= self.history[-1]["seconds"]
        return notes["epoch"], params, state

    def keep(self, epoch: int, params: Params, state: Any) -> None:
        """Writes a checkpoint after an epoch that was recorded, if one is due."""
        if self._monitor.checkpoints:
            notes = {"history": self.history, "best": self.best is not None}
            last = epoch == self._epochs or self.stopped
            self._monitor.checkpoints.save(epoch, (params, state, self.best), notes, last=last)

    def record(self, epoch: float, params: Params, numbers: Mapping[str, float]) -> None:
        """Notes the end of an epoch; 0 is the start. A deadline may end the last one early."""
        now, measure = time.perf_counter(), self._monitor.measure
        record = {**numbers, "seconds": now - self._began}
        if self._monitor.deadline < math.inf:
            record["planned"] = self._epochs
        left = max(math.ceil(self._last) - math.ceil(epoch), 0)
        if measure and (
            not epoch or left % max(math.ceil(self._last / self._monitor.checks), 1) == 0
        ):
            params = _on_host(params)
            record |= {name: float(value) for name, value in measure(params, epoch).items()}
            if record.get("validation", math.nan) >= max(self._scores(), default=-math.inf):
                self.best = params
            self._began += time.perf_counter() - now
        if epoch or measure:
            self.history.append({"epoch": epoch, **record})
        self.advance(epoch)
        self._bar.set_postfix(
            {k: v for k, v in record.items() if k not in ("seconds", "planned")}, refresh=False
        )

    @property
    def stopped(self) -> bool:
        """Whether the patience for a better validation score has run out."""
        # Early steps may fall below a warm start before they pass it, so it sets no bar to beat.
        scores = self._scores()[1:]
        return bool(scores) and len(scores) - 1 - int(np.argmax(scores)) >= self._patience

    def result(self, params: Params) -> Trained:
        """The best weights, or without validation these last ones."""
        return Trained(self.best or _on_host(params), self.history)

    def _scores(self) -> list[float]:
        return [record["validation"] for record in self.history if "validation" in record]


def _on_host(params: Params) -> Params:
    """A checked copy, which the next step's update in place cannot change."""
    params = jax.tree.map(sharding.on_host, params)
    for weights in jax.tree.leaves(params):
        if not -RUNAWAY < weights.min() <= weights.max() < RUNAWAY:
            raise diverged("by the last step")
    return params


def diverged(when: str) -> DivergenceError:
    return DivergenceError(
        f"Training diverged {when}: the loss or the weights became huge or NaN. "
        "Lower learning_rate."
    )
