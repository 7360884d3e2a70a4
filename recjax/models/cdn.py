"""CDN: two towers that treat the head and the tail of the catalogue apart."""

import dataclasses
from typing import ClassVar

import jax
import numpy as np

from recjax import long_tail
from recjax.data.training_set import TrainingSet
from recjax.errors import RecjaxError, check_real
from recjax.models import settings
from recjax.models.decoupled import Decoupling, Rebalancing, Tower
from recjax.models.settings import Space
from recjax.models.two_tower import TwoTower


@dataclasses.dataclass(frozen=True)
class CDN(TwoTower):
    """The cross decoupling network (Zhang et al. 2023). It has the settings of `TwoTower`.

    An item is a mixture of an expert on its id and one on its features, gated by its frequency. A
    second head of the user tower learns from rebalanced events, and only regularises.

    Attributes:
        gamma: The second branch's weight grows to 1 / gamma^2 over the training.
        alpha: A fixed weight of the main branch instead. With 1 there is no second branch.
        experts: `"features"` as above. `"distributions"` and `"head_tail"` give both experts all
            inputs and divide the data. `None` is the item tower of `TwoTower`.
        branch: What the second branch learns from: `"rebalanced"` events, or `"reversed"` ones
            that favour an item by its inverse frequency. Then both branches serve, as in BBN.
        mixing: Whether the branches' `"losses"` are mixed, or their `"logits"` within a batch.
    """

    SPACE: ClassVar[Space] = TwoTower.SPACE | {"gamma": (1.0, 10.0)}

    gamma: float = 5.0
    alpha: float | None = None
    experts: str | None = "features"
    branch: str = "rebalanced"
    mixing: str = "losses"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_real("gamma", self.gamma)
        if self.gamma < 1:
            raise RecjaxError(f"gamma must be at least 1, not {self.gamma}.")
        if self.alpha not in (None, 1):
            check_real("alpha", self.alpha, below=1)
        if self.experts is not None:
            settings.check_choice(
                "experts", self.experts, ("features", "distributions", "head_tail")
            )
        settings.check_choice("branch", self.branch, ("rebalanced", "reversed"))
        settings.check_choice("mixing", self.mixing, ("losses", "logits"))
        if self.second_stage:
            raise RecjaxError("CDN rebalances by its second branch. second_stage is TwoTower's.")
        if self.alpha == 1 and (self.experts == "distributions" or self.mixing == "logits"):
            raise RecjaxError(
                "With alpha=1 there is no second branch to mix or to train an expert."
            )
        if self.mixing == "logits" and (self.loss, self.sampler) != (None, None):
            raise RecjaxError('mixing="logits" is an in-batch softmax. Leave loss and sampler out.')

    @property
    def _towers(self) -> Decoupling:
        user = Tower(self.layers, bilateral=self.alpha != 1)
        return Decoupling(
            self.dim, user, Tower(self.layers, self.experts), self.branch == "reversed"
        )

    def _fixed_tables(self, data: TrainingSet) -> dict[str, np.ndarray]:
        return {"item_frequency": frequency_features(data.feedback.item_counts(), self.head)}

    def _second_distribution(self, counts: np.ndarray) -> np.ndarray:
        if self.branch == "reversed":
            return np.maximum(counts, 1.0) ** -2
        return super()._second_distribution(counts)

    def _rebalancing(self, weights: jax.Array) -> Rebalancing | None:
        if self.alpha is None:
            return Rebalancing(weights, "adapter", float(self.gamma), self.mixing)
        return (
            None
            if self.alpha == 1
            else Rebalancing(weights, "fixed", float(self.alpha), self.mixing)
        )


def frequency_features(counts: np.ndarray, head: float) -> np.ndarray:
    """What a gate reads of each item: a constant, its standardised log count, and if it is head."""
    logs = np.log1p(counts)
    standard = (logs - logs.mean()) / max(logs.std(), 0.1)
    columns = [np.ones_like(logs), standard, long_tail.head(counts, head)]
    return np.column_stack(columns).astype(np.float32)
