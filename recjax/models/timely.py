"""Item-to-item weights for logs in which recency, trends and repeats count."""

import dataclasses
import functools
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp

from recjax.data.timeline import check_ordered
from recjax.data.training_set import TrainingSet
from recjax.errors import check_real
from recjax.models import recency
from recjax.models.ease import EASE
from recjax.models.interface import Neighbours
from recjax.models.item_knn import ItemKNN, packed, unpacked
from recjax.models.rules import RecentlyPopular
from recjax.models.settings import Space
from recjax.sparse_ranking import dense
from recjax.training import Monitor, Params, Trained

_MOST_DENSE = 8000
_DAMPING = 0.85
_OWN_TREND = 0.25
_USUAL = {"half_life": 0.4, "trend_half_life": 0.05, "trend": 0.0, "popularity": 0.0, "repeat": 0.0}
_GRID = {
    "trend": (0.0, 0.25, 0.5, 0.75, 1.0, 1.5),
    "trend_half_life": recency.HALF_LIVES[:6],
    "popularity": (0.0, 0.15, 0.3, 0.5),
    "half_life": recency.HALF_LIVES[2:],
}
_REPEATS = (0.0, 0.125, 0.25, 0.5, 1.0, 2.0, 4.0)


@dataclasses.dataclass(frozen=True)
class Timely:
    """`EASE`, or for over 8,000 items `ItemKNN`, with recency, trends and repeats. It needs times.

    With x a user's faded counts to the power 0.85 and W those weights, an item scores
    x W f + repeat x f^0.25. Its factor f is (recent / all)^trend recent^popularity, where recent
    and all count its users, scaled to a mean of 1 over the likes.
    A half-life is a share of the log's events. A setting left at `None` is the one that best
    predicts the latest tenth of them. Weights add nothing.

    Attributes:
        half_life: That of a user's own events.
        trend_half_life: That of an item's recent users.
        trend: How much an item gains from being more popular lately than overall.
        popularity: How much it gains from being popular lately.
        repeat: How much a user's own items gain, relative to the usual sum of a row of W.
    """

    reads_likes: ClassVar[bool] = True
    SPACE: ClassVar[Space] = {
        "half_life": (0.02, 5.0),
        "trend_half_life": (0.003, 0.3),
        "trend": (0.0, 1.5),
        "popularity": (0.0, 0.7),
        "repeat": (0.0, 4.0),
    }

    half_life: float | None = None
    trend_half_life: float | None = None
    trend: float | None = None
    popularity: float | None = None
    repeat: float | None = None

    def __post_init__(self) -> None:
        for name in ("half_life", "trend_half_life"):
            recency.check_half_life(name, getattr(self, name))
        for name, below in {"trend": 3, "popularity": 2, "repeat": 1e6}.items():
            if getattr(self, name) is not None:
                check_real(name, getattr(self, name), zero=True, below=below)

    def fit(self, data: TrainingSet, *, seed: int, monitor: Monitor) -> Trained:
        check_ordered(data.events, "Timely")
        base = EASE() if data.events.num_items <= _MOST_DENSE else ItemKNN(neighbours=100)
        trial = recency.Trial(data, seed)
        chosen = self._chosen(base, trial)
        weights, floor, unit = _similarities(base, data)
        factors = _factors(
            data, *(chosen[name] for name in ("trend_half_life", "trend", "popularity"))
        )
        own = np.float32(chosen["repeat"] * unit) * factors ** (_OWN_TREND - 1)
        if floor is None:
            np.fill_diagonal(weights, own)
            weights *= factors
            stored = {"weights": weights}
        else:
            weights = weights + sp.diags_array(own)
            stored = packed(sp.csr_array(weights @ sp.diags_array(factors)), floor)
        stored["popularity"] = RecentlyPopular().popularity(data, trial)
        stored["half_life"] = np.array(chosen["half_life"])
        return Trained(Params({}, stored), [{name: float(chosen[name]) for name in chosen}])

    def counts(self, params: Params, data: TrainingSet) -> sp.csr_array:
        return recency.counts(data, float(params.dense["half_life"]))

    def user_vectors(self, params: Params) -> Neighbours:
        stored = params.dense
        found = Neighbours(stored["weights"]) if "weights" in stored else unpacked(stored)
        return found._replace(power=_DAMPING)

    neighbour_vectors = user_vectors

    def _chosen(self, base: EASE | ItemKNN, trial: recency.Trial) -> dict[str, float]:
        similarities = functools.cache(lambda: _similarities(base, trial.before))
        factors = functools.cache(lambda *settings: _factors(trial.before, *settings))

        @functools.lru_cache(2)
        def sums(half_life: float) -> tuple[np.ndarray, np.ndarray]:
            own = trial.counts(half_life).power(_DAMPING)
            weights, _, unit = similarities()
            return dense(own @ weights), own.toarray() * np.float32(unit)

        def score(half_life: float, repeat: float, **others: float) -> float:
            (related, own), scale = sums(half_life), factors(*others.values())
            new = trial.of_new(related * scale)
            if not trial.repeats:
                return new
            return new * trial.of_all(related * scale + own * (repeat * scale**_OWN_TREND))

        grid = {"repeat": _REPEATS, **_GRID} if trial.repeats else _GRID
        return trial.best(self, _USUAL, grid, score)


def _similarities(base: EASE | ItemKNN, data: TrainingSet) -> tuple[Any, Any, float]:
    """The weights and the floor of `Neighbours`, and what a like adds to all items on average."""
    weights, floor, _ = base.user_vectors(base.fit(data, seed=0, monitor=Monitor()).params)
    counts = data.feedback.item_counts()
    return weights, floor, max(float(weights.sum(axis=1) @ counts / counts.sum()), 1e-3)


def _factors(data: TrainingSet, half_life: float, trend: float, popularity: float) -> np.ndarray:
    # A third of a user keeps an item of one recent event from trending above all others.
    recent, overall = recency.popularity(data, half_life), data.feedback.item_counts()
    rate = (recent + 0.3 * recent.sum() / overall.sum()) / (overall + 0.3)
    factors = (rate / rate.mean()) ** trend * ((recent + 0.3) / (recent.max() + 0.3)) ** popularity
    return (factors / np.average(factors, weights=overall)).astype(np.float32)
