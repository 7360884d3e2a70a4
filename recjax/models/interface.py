"""What a model is: a frozen dataclass of settings that fits weights and turns them into vectors."""

from typing import Any, ClassVar, NamedTuple, Protocol, runtime_checkable

import numpy as np
import scipy.sparse as sp

from recjax import scorers
from recjax.data.features.content import Content
from recjax.data.timeline import Timeline
from recjax.data.training_set import TrainingSet
from recjax.training import Monitor, Params, Trained


class Vectors(NamedTuple):
    """Rows whose dot products are the scores: `[num_queries, d]` and `[num_items, d]`."""

    queries: np.ndarray
    items: np.ndarray
    scorer: scorers.Scorer = scorers.whole


class Neighbours(NamedTuple):
    """Item-to-item weights. An item's score is the sum of its column over the user's likes.

    Attributes:
        weights: `[num_items, num_items]`. If they are sparse, all are above zero.
        floor: With sparse weights, each item's score where the sum is empty: tiny, and above zero.
        power: If given, a like counts as its value in the history to this power, instead of once.
    """

    weights: Any
    floor: Any = None
    power: float | None = None


class Embedded(NamedTuple):
    """The vectors of some users or items, and how much of each is its id's, from 0 to 1."""

    vectors: np.ndarray
    id_weight: np.ndarray


def cosine_vectors(items: np.ndarray) -> Vectors:
    """Unit vectors on both sides, so that similarity is the cosine."""
    unit = items / np.maximum(np.sqrt(np.vecdot(items, items)), 1e-20)[:, None]
    return Vectors(unit, unit)


@runtime_checkable
class Model(Protocol):
    """A recipe. It knows rows, never raw ids, and leaves cold users and filters to its caller.

    It may have a `SPACE` for `rj.tune`, and a method `continued(params)` that gives its settings
    with the sizes of those weights. Dense weights named `popularity` rank for cold users.
    """

    __dataclass_fields__: ClassVar[dict[str, Any]]

    def fit(self, data: TrainingSet, *, seed: int, monitor: Monitor) -> Trained:
        """Learns the weights."""

    def user_vectors(self, params: Params) -> Vectors | Neighbours:
        """A query for each training user, and the items to rank for them."""

    def neighbour_vectors(self, params: Params) -> Vectors | Neighbours:
        """A query for each item, and the items to rank as similar to it."""


class Factorization:
    """A base for models that serve the product of their tables `user` and `item`."""

    def user_vectors(self, params: Params) -> Vectors:
        return Vectors(params.tables["user"], params.tables["item"])

    def neighbour_vectors(self, params: Params) -> Vectors:
        return cosine_vectors(params.tables["item"])


class FoldInModel(Model, Protocol):
    """A model with `reads_likes`, whose caller keeps the users' likes and their table `user`.

    One that serves `Neighbours` has no such table, and needs neither method.
    """

    def fold_in(
        self, params: Params, likes: sp.csr_array, before: sp.csr_array, vectors: np.ndarray
    ) -> np.ndarray:
        """The queries for rows of likes, of users who had `vectors` while they liked `before`."""

    def terms(self, params: Params, likes: sp.csr_array) -> np.ndarray:
        """What each like in a single row adds to its query."""


@runtime_checkable
class CountingModel(Model, Protocol):
    """A model with `reads_likes` that reads counts of events instead of net weights."""

    def counts(self, params: Params, data: TrainingSet) -> sp.csr_array:
        """The value of each like. A later event adds 1, and a later return takes 1 away."""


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
        """A query for each of the histories that lie end to end in `items`. None is empty.

        For a model with `reads_dislikes`, a dislike of the item row i is given as `~i`.
        """


@runtime_checkable
class ContentModel(Model, Protocol):
    """A model whose vectors come from ids and features.

    Its caller keeps them in the tables `user` and `item`.
    """

    def content(self, data: TrainingSet) -> dict[str, Content]:
        """What it reads of the training users and items. It refuses data that lacks that."""

    def embed(self, params: Params, role: str, content: Content) -> Embedded:
        """The vectors of any users or items."""

    def user_vectors(self, params: Params) -> Vectors:
        """As for any model."""


@runtime_checkable
class GatedModel(ContentModel, Protocol):
    """A model that weighs an id against its features."""

    def id_weights(self, user: float, item: float) -> tuple[float, float]:
        """The weights of the two ids in one pair's score, given those in their own vectors."""


def predicts_ratings(config: Model) -> bool:
    """Whether scores are ratings. Such a model keeps their range as the weights `rating_range`."""
    return getattr(config, "predicts_ratings", False)
