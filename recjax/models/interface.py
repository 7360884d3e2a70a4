"""What a model is: a frozen dataclass of settings that fits weights and turns them into vectors."""

from typing import Any, ClassVar, NamedTuple, Protocol, runtime_checkable

import numpy as np

from recjax.data.timeline import Timeline
from recjax.data.training_set import TrainingSet
from recjax.training import Monitor, Params, Trained


class Vectors(NamedTuple):
    """Rows whose dot products are the scores: `[num_queries, d]` and `[num_items, d]`."""

    queries: np.ndarray
    items: np.ndarray


def cosine_vectors(items: np.ndarray) -> Vectors:
    """Unit vectors on both sides, so that similarity is the cosine."""
    unit = items / np.maximum(np.sqrt(np.vecdot(items, items)), 1e-20)[:, None]
    return Vectors(unit, unit)


@runtime_checkable
class Model(Protocol):
    """A recipe. It knows rows, never raw ids, and leaves cold users and filters to its caller."""

    __dataclass_fields__: ClassVar[dict[str, Any]]

    def fit(self, data: TrainingSet, *, seed: int, monitor: Monitor) -> Trained:
        """Learns the weights."""

    def user_vectors(self, params: Params) -> Vectors:
        """A query for each training user, and the items to rank for them."""

    def neighbour_vectors(self, params: Params) -> Vectors:
        """A query for each item, and the items to rank as similar to it."""


@runtime_checkable
class SequenceModel(Model, Protocol):
    """A model whose queries come from histories. Its caller keeps them in the table `user`."""

    def check(self, data: TrainingSet) -> None:
        """Refuses data that lacks what these settings learn from, such as times."""

    def reads(self, params: Params, timeline: Timeline) -> np.ndarray:
        """Which events queries are made from."""

    def window(self, params: Params) -> int:
        """How many of the latest such events a query reads."""

    def encode(self, params: Params, items: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """A query for each of the histories that lie end to end in `items`. None is empty."""
