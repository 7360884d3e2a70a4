"""The rules that a shop has before it has a model."""

import dataclasses
import functools
from typing import ClassVar

import numpy as np
import scipy.sparse as sp

from recjax.data.timeline import check_ordered
from recjax.data.training_set import TrainingSet
from recjax.models import recency
from recjax.models.interface import Neighbours
from recjax.models.popular import Popular
from recjax.models.settings import Space
from recjax.training import Monitor, Params, Trained

_FLOOR = 2.0**-80
_TIES = 1e-3


@dataclasses.dataclass(frozen=True)
class RecentlyPopular(Popular):
    """Ranks items by their distinct users, of whom recent ones count more. It needs times.

    Attributes:
        half_life: After which share of the log's events a user counts half. By default the one
            that best predicts the latest tenth of them.
    """

    SPACE: ClassVar[Space] = {"half_life": (0.003, 1.0)}

    half_life: float | None = None

    def __post_init__(self) -> None:
        recency.check_half_life("half_life", self.half_life)

    def fit(self, data: TrainingSet, *, seed: int, monitor: Monitor) -> Trained:
        check_ordered(data.events, "RecentlyPopular")
        items = self.popularity(data, recency.Trial(data, seed))
        tables = {"user": np.ones((data.events.num_users, 1), np.float32), "item": items[:, None]}
        return Trained(Params(tables, {"popularity": items}), [])

    def popularity(self, data: TrainingSet, trial: recency.Trial) -> np.ndarray:
        """Each item's score."""

        def score(half_life: float) -> float:
            return trial.of_new(recency.popularity(trial.before, half_life))

        chosen = trial.best(self, {"half_life": 0.1}, {"half_life": recency.HALF_LIVES}, score)
        return recency.popularity(data, **chosen)


@dataclasses.dataclass(frozen=True)
class BuyAgain:
    """Ranks a user's own likes by how often and how lately they had them, then the recent hits.

    Ask with `exclude_seen=False`, or only the latter are left. Weights add nothing.

    Attributes:
        half_life: After which share of the log's events one counts half. By default the one that
            best predicts the latest tenth of them. Without times all count the same.
    """

    reads_likes: ClassVar[bool] = True
    SPACE: ClassVar[Space] = {"half_life": (0.01, 10.0)}

    half_life: float | None = None

    def __post_init__(self) -> None:
        recency.check_half_life("half_life", self.half_life)

    def fit(self, data: TrainingSet, *, seed: int, monitor: Monitor) -> Trained:
        trial = recency.Trial(data, seed)
        ties = functools.cache(lambda: _tie_breakers(recency.popularity(trial.before, 0.1)))

        def score(half_life: float) -> float:
            return trial.of_all(trial.counts(half_life).toarray() * ties())

        chosen = trial.best(self, {"half_life": 0.4}, {"half_life": recency.HALF_LIVES}, score)
        dense = {"popularity": RecentlyPopular().popularity(data, trial)}
        return Trained(Params({}, dense | {"half_life": np.array(chosen["half_life"])}), [])

    def counts(self, params: Params, data: TrainingSet) -> sp.csr_array:
        return recency.counts(data, float(params.dense["half_life"]))

    def user_vectors(self, params: Params) -> Neighbours:
        popularity = params.dense["popularity"]
        weights = sp.diags_array(_tie_breakers(popularity), format="csr")
        return Neighbours(weights, (popularity + np.float32(1e-9)) * np.float32(_FLOOR), 1.0)

    neighbour_vectors = user_vectors


def _tie_breakers(popularity: np.ndarray) -> np.ndarray:
    """Factors so near to 1 that they only order the items of one basket."""
    return 1 + np.float32(_TIES) * popularity / popularity.max()
