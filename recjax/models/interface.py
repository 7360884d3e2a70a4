"""What a model is: a frozen dataclass of settings that fits weights and turns them into vectors."""

from typing import Any, ClassVar, NamedTuple, Protocol, runtime_checkable

import numpy as np

from recjax.data.feedback import Feedback
from recjax.training import Monitor, Params, Trained


class Vectors(NamedTuple):
    """Rows whose dot products are the scores: `[num_queries, d]` and `[num_items, d]`."""

    queries: np.ndarray
    items: np.ndarray


@runtime_checkable
class Model(Protocol):
    """A recipe. It knows rows, never raw ids, and leaves cold users and filters to its caller."""

    __dataclass_fields__: ClassVar[dict[str, Any]]

    def fit(self, feedback: Feedback, *, seed: int, monitor: Monitor) -> Trained:
        """Learns the weights."""

    def user_vectors(self, params: Params) -> Vectors:
        """A query for each training user, and the items to rank for them."""

    def neighbour_vectors(self, params: Params) -> Vectors:
        """A query for each item, and the items to rank as similar to it."""
