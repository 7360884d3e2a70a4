"""Watching a fit: its progress bar, its history, and when to stop."""

import dataclasses
import math
import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import numpy as np
import tqdm.auto

from recjax.errors import DivergenceError
from recjax.training.objective import Params

_CHECKS = 20
# An adaptive optimiser can ruin a model without reaching infinity. No sane loss or weight is near.
RUNAWAY = 1e4


@dataclasses.dataclass(frozen=True)
class Monitor:
    """How a training run is watched.

    Attributes:
        measure: Given weights and their epoch, numbers for the history. The one named
            `"validation"`, if there is one, decides which weights to keep; higher is better.
        label: The progress bar's label.
        progress: Whether to show the bar; `None` shows it on a terminal or in a notebook.
    """

    measure: Callable[[Params, int], Mapping[str, float]] | None = None
    label: str = "fit"
    progress: bool | None = None

    def seeing(self, served: Callable[[Params], Params]) -> "Monitor":
        """For a model that serves other weights than it trains."""
        measure = self.measure
        return dataclasses.replace(self, measure=measure and (lambda p, n: measure(served(p), n)))


class Trained(NamedTuple):
    """Weights on the host, and one record for each epoch."""

    params: Params
    history: list[dict[str, float]]


class Progress:
    """The weights are measured at the start and up to twenty times after it.

    Attributes:
        history: A record for each epoch. Its seconds leave out the time spent measuring.
        best: The weights that have scored highest on validation data so far.
    """

    def __init__(self, monitor: Monitor, epochs: int, patience: int) -> None:
        self._monitor, self._epochs, self._patience = monitor, epochs, patience
        self._began = time.perf_counter()
        self.history: list[dict[str, float]] = []
        self.best: Params | None = None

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

    def record(self, epoch: int, params: Params, numbers: Mapping[str, float]) -> None:
        """Notes the end of an epoch; 0 is the start."""
        now, measure = time.perf_counter(), self._monitor.measure
        record = {**numbers, "seconds": now - self._began}
        if measure and (
            not epoch or (self._epochs - epoch) % math.ceil(self._epochs / _CHECKS) == 0
        ):
            params = _on_host(params)
            record |= measure(params, epoch)
            if record.get("validation", math.nan) >= max(self._scores(), default=-math.inf):
                self.best = params
            self._began += time.perf_counter() - now
        if epoch or measure:
            self.history.append({"epoch": epoch, **record})
        self.advance(epoch)
        self._bar.set_postfix({k: v for k, v in record.items() if k != "seconds"}, refresh=False)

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
    params = jax.tree.map(np.array, params)
    for weights in jax.tree.leaves(params):
        if not -RUNAWAY < weights.min() <= weights.max() < RUNAWAY:
            raise diverged("by the last step")
    return params


def diverged(when: str) -> DivergenceError:
    return DivergenceError(
        f"Training diverged {when}: the loss or the weights became huge or NaN. "
        "Lower learning_rate."
    )
