"""The two-tower retrieval model, with the usual remedies for a long tail."""

import dataclasses
from typing import Any, ClassVar

import jax
import numpy as np
import scipy.sparse as sp

from recjax import long_tail
from recjax.data.training_set import TrainingSet
from recjax.errors import RecjaxError, check_real, check_whole
from recjax.models import pairwise
from recjax.models.decoupled import Decoupled, Decoupling, Rebalancing, Tower
from recjax.models.settings import Space
from recjax.models.sides import Sides
from recjax.models.tower_model import TowerModel

_HALF_LIFE = 4  # likes


@dataclasses.dataclass(frozen=True)
class TwoTower(TowerModel):
    """A softmax over the dot products of two towers, each on an id and any features that it has.

    It has the settings of `TowerModel`. Weights, repeats and dislikes count as in `BPR`.

    Attributes:
        layers: The widths of further hidden layers in each tower.
        recency: Where there are times, the share of a user's draws that go to their latest likes.
        class_balance: Above 0, the beta by which events weigh the inverse of their item's
            effective number, such as 0.99.
        logit_adjustment: Above 0, the tau by which scores lean towards rare items.
        second_stage: The last share of the training, which learns from the rebalanced events.
        head: The share of the items that rebalancing cuts down.
    """

    SPACE: ClassVar[Space] = TowerModel.SPACE | {"recency": (0.0, 0.7)}

    layers: tuple[int, ...] = ()
    recency: float = 0.3
    class_balance: float = 0.0
    logit_adjustment: float = 0.0
    second_stage: float = 0.0
    head: float = 0.2

    def __post_init__(self) -> None:
        super().__post_init__()
        layers = self.layers if isinstance(self.layers, list | tuple) else [self.layers]
        for width in layers:
            check_whole("layers", width, least=1, most=8192)
        if len(layers) > 16:
            raise RecjaxError(f"layers takes at most 16 widths, not {len(layers)}.")
        object.__setattr__(self, "layers", tuple(map(int, layers)))
        for name in ("recency", "class_balance", "second_stage"):
            check_real(name, getattr(self, name), zero=True, below=1)
        check_real("logit_adjustment", self.logit_adjustment, zero=True)
        check_real("head", self.head, below=1)

    @property
    def _towers(self) -> Decoupling:
        return Decoupling(self.dim, Tower(self.layers), Tower(self.layers))

    def _defaults(self, data: TrainingSet) -> dict[str, Any]:
        return super()._defaults(data) | {"cold_share": 0.05, "dense_factor": 0.05}

    def _positives(self, data: TrainingSet) -> sp.csr_array:
        likes = super()._positives(data)
        if not self.recency or data.events.time is None:
            return likes
        return pairwise.recent(likes, data, self.recency, _HALF_LIFE)

    def _objective(
        self, data: TrainingSet, task: Any, sides: Sides, regularization: Any, seed: int
    ) -> Decoupled:
        counts, weights, adjustment = data.feedback.item_counts(), None, None
        if self.class_balance:
            weights = _on_device(long_tail.class_balanced_weights(counts, self.class_balance))
        if self.logit_adjustment:
            adjustment = _on_device(long_tail.logit_adjustment(counts, self.logit_adjustment))
        second = self._second_distribution(counts)
        rebalancing = self._rebalancing(_on_device(second / (second @ np.asarray(task.shares))))
        return Decoupled(
            task, sides, regularization, weights, adjustment, rebalancing, self._towers
        )

    def _second_distribution(self, counts: np.ndarray) -> np.ndarray:
        return long_tail.rebalanced(counts, long_tail.head(counts, self.head))

    def _rebalancing(self, weights: jax.Array) -> Rebalancing | None:
        return (
            Rebalancing(weights, "stages", 1.0 - self.second_stage) if self.second_stage else None
        )


def _on_device(values: np.ndarray) -> jax.Array:
    return jax.device_put(values.astype(np.float32))
