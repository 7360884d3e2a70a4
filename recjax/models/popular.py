"""The baseline that every model has to beat."""

import dataclasses

import numpy as np

from recjax.data.training_set import TrainingSet
from recjax.models.interface import Vectors
from recjax.training import Monitor, Params, Trained


@dataclasses.dataclass(frozen=True)
class Popular:
    """Ranks items by how many distinct users like them, so repeats and weights add nothing.

    It knows no similarity: `similar_items` gives the most popular other items.
    """

    def fit(self, data: TrainingSet, *, seed: int, monitor: Monitor) -> Trained:
        users = np.ones((data.events.num_users, 1), np.float32)
        items = data.feedback.item_counts().astype(np.float32)[:, None]
        return Trained(Params({"user": users, "item": items}, {}), [])

    def user_vectors(self, params: Params) -> Vectors:
        return Vectors(params.tables["user"], params.tables["item"])

    def neighbour_vectors(self, params: Params) -> Vectors:
        return Vectors(np.ones_like(params.tables["item"]), params.tables["item"])
