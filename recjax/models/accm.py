"""ACCM: one model for warm and cold users and items."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, cast

import jax
import numpy as np

from recjax import training
from recjax.data import sorting
from recjax.data.features.content import Content
from recjax.data.training_set import TrainingSet
from recjax.errors import RecjaxError, UnsuitedDataError, check_real
from recjax.models import settings
from recjax.models.fused import Fused, Fusion
from recjax.models.interface import Embedded, Vectors, cosine_vectors
from recjax.models.ratings import Ratings
from recjax.models.sides import NOISE, ROLES, Sides
from recjax.models.tower_model import TowerModel


@dataclasses.dataclass(frozen=True)
class ACCM(TowerModel):
    """Attention between id vectors and content vectors (Shi et al. 2018). It needs features.

    It has the settings of `TowerModel`. By default it ranks, and weights, repeats and dislikes
    count as in `BPR`. With `loss="squared_error"` it predicts ratings, and each rated event counts
    once.

    Attributes:
        fusion: Attention between the `"vector"`s of each side, or between the two `"result"`s. The
            baselines are `"id"` alone, which needs no features, and `"content"` alone.
        cold_training: `"sampling"` hides other ids at each step. `"attention_set"` always hides
            the same ones, and takes turns: the attention trains on them, the rest on the others.
        auxiliary: The weight of two more losses, of the ids alone and of the content alone.
    """

    _OTHER_LOSSES = ("squared_error",)
    _BIASES = 1

    fusion: str = "vector"
    cold_training: str = "sampling"
    auxiliary: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        settings.check_choice("fusion", self.fusion, ("vector", "result", "id", "content"))
        settings.check_choice("cold_training", self.cold_training, ("sampling", "attention_set"))
        check_real("auxiliary", self.auxiliary, zero=True)
        if self.cold_training == "attention_set" and self.fusion in ("id", "content"):
            raise RecjaxError(f"fusion={self.fusion!r} has no attention for an attention set.")

    @property
    def predicts_ratings(self) -> bool:
        return self.loss == "squared_error"

    def content(self, data: TrainingSet) -> dict[str, Content]:
        events = data.events
        content = {role: data.content(role, features=self.fusion != "id") for role in ROLES}
        bare = [role for role in ROLES if not content[role].encoder.size]
        if self.fusion != "id" and len(bare) == 2:
            given = any(events.features(role) is not None for role in ROLES)
            raise UnsuitedDataError(
                f"ACCM needs features, and {events.name} has no usable ones. Print it to see the "
                "type of each column, and change one with feature_types."
                if given
                else f"ACCM needs features, and {events.name} has none. Read it with "
                "item_features=<table> or user_features=<table>, or use BPR."
            )
        if self.fusion in ("result", "content") and bare:
            raise UnsuitedDataError(
                f"fusion={self.fusion!r} multiplies the content of users by that of items, and "
                f"{events.name} has no {bare[0]} features."
            )
        if not self.predicts_ratings:
            return content | {"user": content["user"].trained_on(data.feedback.likes.nonzero()[0])}
        rated = events.rated()
        if not rated.any():
            raise UnsuitedDataError(
                f'loss="squared_error" predicts ratings, and {events.name} has none. Read it with '
                "rating=<column>, or leave loss out to rank."
            )
        return {role: content[role].trained_on(vars(events)[role][rated]) for role in ROLES}

    def fit(self, data: TrainingSet, *, seed: int, monitor: training.Monitor) -> training.Trained:
        scale = _rating_scale(data) if self.predicts_ratings else {}

        def finished(params: training.Params) -> training.Params:
            return training.Params(params.tables, params.dense | scale)

        monitor = monitor.seeing(finished)
        params, history = super().fit(data, seed=seed, monitor=monitor)
        return training.Trained(finished(params), history)

    def embed(self, params: training.Params, role: str, content: Content) -> Embedded:
        vectors, id_weight = super().embed(params, role, content)
        if role == "user" and self.predicts_ratings:
            mean, spread = params.dense["rating_scale"]
            logit = 2 * self.dim + np.arange(2 * (self.fusion == "result"))
            vectors[:, np.delete(np.arange(vectors.shape[1]), logit)] *= spread
            vectors[:, -2] += mean
        return Embedded(vectors, id_weight)

    def id_weights(self, user: float, item: float) -> tuple[float, float]:
        if self.fusion != "result":
            return user, item
        weight = user * item / max(user * item + (1 - user) * (1 - item), 1e-30)
        return weight, weight

    def neighbour_vectors(self, params: training.Params) -> Vectors:
        return cosine_vectors(params.tables["item"][:, : -4 if self.fusion == "result" else -2])

    @property
    def _towers(self) -> Fusion:
        return Fusion(self.dim, self.fusion)

    def _objective(
        self, data: TrainingSet, task: Any, sides: Sides, regularization: Any, seed: int
    ) -> Fused:
        if self.cold_training == "attention_set":
            rng, shares = np.random.default_rng(seed), sides.cold_share
            held: Any = {r: rng.random(len(data.events.ids(r))) < shares[r] for r in sides.bags}
            sides = dataclasses.replace(sides, held=held)
        auxiliary = float(self.auxiliary) if self.auxiliary and sides.bags else None
        return Fused(task, sides, regularization, auxiliary, self._towers)

    def _defaults(self, data: TrainingSet) -> dict[str, Any]:
        if not self.predicts_ratings:
            return super()._defaults(data)
        density = data.events.rated().sum() / sum(data.feedback.seen.shape)
        return {
            "cold_share": 0.1,
            "regularization": 0.12 * float(np.clip(30 / density, 0.1, 10)) ** 0.35,
            "dropout": (None, 0.05),
            "learning_rate": 0.1,
            "dense_factor": 0.2,
        }

    def _task(self, data: TrainingSet) -> tuple[Any, training.Plan]:
        if not self.predicts_ratings:
            return super()._task(data)
        events = data.events
        rated = np.flatnonzero(events.rated())
        ratings = cast(np.ndarray, events.rating)[rated]
        # Sorted, so that the order of the input changes nothing.
        order = sorting.order(events.pair_keys()[rated], ratings)
        mean, spread = _rating_scale(data)["rating_scale"]
        standard = ((ratings[order] - mean) / spread).astype(np.float32)
        user, item = jax.device_put((events.user[rated[order]], events.item[rated[order]]))
        batch_size = self.batch_size or min(max(len(rated) // 80, 128), 4096)
        steps = math.ceil(len(rated) / batch_size)
        epochs = 20 if self.epochs is None else self.epochs
        plan = training.Plan.stepwise(epochs, steps, patience=20)
        return Ratings(user, item, jax.device_put(standard), batch_size), plan

    def _id_vectors(self, data: TrainingSet, rng: np.random.Generator) -> Sequence[np.ndarray]:
        if not self.predicts_ratings:
            return super()._id_vectors(data, rng)
        return [rng.normal(0, NOISE, (size, self.dim)) for size in data.feedback.seen.shape]


def _rating_scale(data: TrainingSet) -> dict[str, np.ndarray]:
    ratings = np.sort(cast(np.ndarray, data.events.rating)[data.events.rated()])
    scale = np.array([ratings.mean(), ratings.std() or 1.0], np.float32)
    return {"rating_scale": scale, "rating_range": ratings[[0, -1]].astype(np.float32)}
