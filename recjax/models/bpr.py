"""Bayesian personalised ranking with matrix factorisation."""

import dataclasses
import math
from typing import Any

import jax
import numpy as np
import scipy.sparse as sp

from recjax import losses, scorers, training
from recjax.data.training_set import TrainingSet
from recjax.indexing import take_rows
from recjax.models import fold_in
from recjax.models.interface import Factorization
from recjax.models.pairwise import Scoring
from recjax.models.pairwise_model import PairwiseModel
from recjax.models.spectral import warm_start
from recjax.training import Params


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Factors:
    """The `Scoring` of matrix factorisation, with a row for each user and each item."""

    def item_vectors(self, params: Params) -> jax.Array:
        return params.tables["item"]

    def query_vectors(self, key: jax.Array, params: Params, queries: jax.Array) -> jax.Array:
        return take_rows(params.tables["user"], queries)

    def read(self, key: jax.Array, queries: jax.Array, items: jax.Array) -> tuple[Any, None]:
        return {"user": queries, "item": items}, None

    def scores(self, vectors: dict[str, Any], inputs: None) -> jax.Array:
        return scorers.dot(vectors["user"], vectors["item"])

    def penalty(self, vectors: dict[str, Any], inputs: None, query: Any, items: Any) -> jax.Array:
        return losses.l2(vectors["user"], query).sum() + losses.l2(vectors["item"], items).sum()


@dataclasses.dataclass(frozen=True)
class BPR(PairwiseModel, Factorization):
    """Matrix factorisation trained to rank a user's likes above unseen items (Rendle et al. 2009).

    Weights and repeats make a like more likely to be drawn, by the logarithm of how far its total
    exceeds the median. Dislikes are neither positives nor negatives. With `loss="hinge"` it is
    MMMF. The settings are those of `PairwiseModel`.
    """

    def fold_in(
        self, params: Params, likes: sp.csr_array, before: sp.csr_array, vectors: np.ndarray
    ) -> np.ndarray:
        return fold_in.moved(likes, before, vectors, params.tables["item"], params.dense["fold_in"])

    def terms(self, params: Params, likes: sp.csr_array) -> np.ndarray:
        return fold_in.terms(likes, params.tables["item"], params.dense["fold_in"])

    def scoring(self, data: TrainingSet) -> tuple[Scoring, dict[str, tuple[int, int]]]:
        num_users, num_items = data.feedback.likes.shape
        return Factors(), {"user": (num_users, self.dim), "item": (num_items, self.dim)}

    def start(self, data: TrainingSet, rng: np.random.Generator) -> dict[str, np.ndarray]:
        likes = data.feedback.likes
        if self.init == "spectral":
            users, items = warm_start(likes, self.dim, rng, 0.9)
        else:
            users, items = (
                0.3 * (rng.standard_normal((size, self.dim), np.float32) / math.sqrt(self.dim))
                for size in likes.shape
            )
        return {"user": users, "item": items}

    def finished(self, data: TrainingSet, params: training.Params) -> training.Params:
        users, items = params.tables["user"], params.tables["item"]
        return Params(
            params.tables, {"fold_in": fold_in.regression(data.feedback.likes, users, items)}
        )
