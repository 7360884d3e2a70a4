"""Factorization machines trained by Bayesian personalised ranking."""

import dataclasses

import jax
import numpy as np
import scipy.sparse as sp

from recjax.data.features.content import Content
from recjax.data.training_set import TrainingSet
from recjax.errors import check_real
from recjax.models import fold_in
from recjax.models.bags import Bags, shared
from recjax.models.bpr import BPR
from recjax.models.interface import Embedded, Vectors, cosine_vectors
from recjax.models.machine import Machine, item_side
from recjax.models.pairwise import Scoring
from recjax.training import Params


@dataclasses.dataclass(frozen=True)
class FM(BPR):
    """A factorization machine over ids, features and context (Rendle and Freudenthaler 2014).

    Every feature has a vector, and a score is the sum of all their products and of linear weights.
    It reads whichever of user features, item features and per-event context the data has. Weights,
    repeats and dislikes are treated as in `BPR`. Besides the settings of `PairwiseModel`:

    Attributes:
        per_user: As in `BPR`, for a user in one context. By default it has as many positives as a
            user has likes in a context, up to 8, and 8 negatives.
        hidden_share: How often training hides a context, or an id that has features, so that the
            model can do without it.
    """

    per_user: tuple[int, int] | None = None  # type: ignore[assignment]
    hidden_share: float = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        check_real("hidden_share", self.hidden_share, zero=True, below=1)

    def content(self, data: TrainingSet) -> dict[str, Content]:
        liking = np.flatnonzero(np.diff(data.feedback.likes.indptr))
        content = {"user": data.content("user").trained_on(liking), "item": data.content("item")}
        if data.situations is not None:
            content["context"] = data.situations.content.take(liking[:0])
        return content

    def embed(self, params: Params, role: str, content: Content) -> Embedded:
        known = content.trained >= 0
        own = params.tables[f"{role}_ids"][content.trained] * known[:, None]
        vectors = own
        if content.encoder.size:
            table, matrix = params.tables[f"{role}_features"], content.matrix
            vectors = own + matrix @ table
            if role == "item":
                squares = matrix.power(2) @ np.vecdot(table[:, :-1], table[:, :-1])
                vectors = item_side(vectors, squares + np.vecdot(own[:, :-1], own[:, :-1]))
            else:
                vectors[np.diff(matrix.indptr) == 0] += params.dense["typical_user"]
        if role == "user":
            vectors = np.pad(vectors, ((0, 0), (0, 1)), constant_values=1)
        return Embedded(vectors.astype(np.float32), known.astype(np.float32))

    def neighbour_vectors(self, params: Params) -> Vectors:
        return cosine_vectors(params.tables["item"][:, :-1])

    def terms(self, params: Params, likes: sp.csr_array) -> np.ndarray:
        return np.pad(super().terms(params, likes), ((0, 0), (0, 1)))

    def _queries(self, data: TrainingSet) -> tuple[sp.csr_array, np.ndarray | None]:
        if data.situations is None:
            return super()._queries(data)
        return data.situations.likes, data.situations.user

    def _epochs(self, likes: sp.csr_array) -> int:
        return min(max(10_000_000 // likes.nnz, 20), 100)

    def _matrices(self, data: TrainingSet) -> dict[str, sp.csr_array]:
        """The features of each role that has any."""
        content = {role: data.content(role) for role in ("user", "item")}
        if data.situations is not None:
            content["context"] = data.situations.content
        return {role: c.matrix for role, c in content.items() if c.encoder.size}

    def scoring(self, data: TrainingSet) -> tuple[Scoring, dict[str, tuple[int, int]]]:
        bags, owners = {}, {}
        shapes = {
            "user_ids": (data.events.num_users, self.dim),
            "item_ids": (data.events.num_items, self.dim + 1),
        }
        for role, matrix in self._matrices(data).items():
            shapes[f"{role}_features"] = (matrix.shape[1], self.dim + (role == "item"))
            bags[role] = Bags.of(matrix if role == "context" else shared(matrix))
        if data.situations is not None:
            owners = {"user": data.situations.user, "context": data.situations.context}
        return Machine(bags, jax.device_put(owners), float(self.hidden_share)), shapes

    def start(self, data: TrainingSet, rng: np.random.Generator) -> dict[str, np.ndarray]:
        ids = super().start(data, rng)
        tables = {"user_ids": ids["user"], "item_ids": np.pad(ids["item"], ((0, 0), (0, 1)))}
        for role, matrix in self._matrices(data).items():
            shape = (matrix.shape[1], self.dim + (role == "item"))
            tables[f"{role}_features"] = np.zeros(shape, np.float32)
        return tables

    def finished(self, data: TrainingSet, params: Params) -> Params:
        dense = {}
        if "user_features" in params.tables:
            matrix = data.content("user").matrix
            dense["typical_user"] = matrix.mean(axis=0) @ params.tables["user_features"]
        items = self.embed(params, "item", data.content("item")).vectors
        dense["fold_in"] = fold_in.regression(data.feedback.likes, params.tables["user_ids"], items)
        return Params(params.tables, dense)
