"""Hybrid: a sequence model that reads dislikes and features too."""

import dataclasses
import functools
from typing import Any, ClassVar, cast

import jax
import numpy as np

from recjax import long_tail, training
from recjax.data.features.content import Content
from recjax.data.timeline import Timeline
from recjax.data.training_set import TrainingSet
from recjax.errors import RecjaxError, check_real
from recjax.models import described, hybrid_vectors, priors
from recjax.models.bags import Bags, shared, telling_share
from recjax.models.cdn import frequency_features
from recjax.models.interface import Embedded, Vectors, cosine_vectors
from recjax.models.next_item import Embedding, NextItem
from recjax.models.sasrec import SASRec
from recjax.models.settings import Space, check_flag
from recjax.models.sides import ROLES, Sides
from recjax.models.stream import Stream
from recjax.training.keys import GENERATOR

_HEAD = 0.2
_MOST_USERS = 20_000
_SHUFFLED_EVENTS = 4_000_000


@dataclasses.dataclass(frozen=True)
class Hybrid(SASRec):
    """Predicts the next like from likes, dislikes and features, whichever of them the data has.

    It is `SASRec`, whose settings it has, with PNFRec's contrastive loss, CDN's gate between id and
    content, and ACCM's cold sampling. Without times it learns from shuffled histories.

    Attributes:
        events: `"all"` reads dislikes too, marked as such; `"likes"` does not.
        beta: The weight of the contrastive loss, where there are dislikes.
        features: Whether it reads features.
        gate: Whether an item's frequency weighs its id against its content. If not they add up.
        cold_share: The share of the items whose id a step hides.
        rebalancing: The weight of a second branch that learns from rebalanced events.
        aversion: How far a query moves away from the items that its history has just disliked.
        resemblance: What an item gains from having the features of the latest like. Earlier likes
            count less, and dislikes against it.
    """

    reads_dislikes: ClassVar[bool] = True
    SPACE: ClassVar[Space] = SASRec.SPACE | {"cold_share": (0.0, 0.4)}

    events: str = "all"
    beta: float = 0.12
    features: bool = True
    gate: bool = True
    cold_share: float = 0.1
    rebalancing: float = 0.0
    aversion: float = 0.15
    resemblance: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.events not in ("all", "likes"):
            raise RecjaxError(f'Hybrid takes events="all" or "likes", not {self.events!r}.')
        for name in ("features", "gate"):
            check_flag(name, getattr(self, name))
        check_real("cold_share", self.cold_share, zero=True, below=1)
        for name in ("rebalancing", "aversion", "resemblance"):
            check_real(name, getattr(self, name), zero=True, below=100)

    def fit(self, data: TrainingSet, *, seed: int, monitor: training.Monitor) -> training.Trained:
        finished = functools.partial(self._with_priors, data, seed)
        params, history = super().fit(data, seed=seed, monitor=monitor.seeing(finished))
        return training.Trained(finished(params), history)

    def check(self, data: TrainingSet) -> None:
        """Any data suits it."""

    def content(self, data: TrainingSet) -> dict[str, Content]:
        content = {role: data.content(role, features=self.features) for role in ROLES}
        return content | {"user": content["user"].trained_on(data.feedback.likes.nonzero()[0])}

    def embed(self, params: training.Params, role: str, content: Content) -> Embedded:
        vectors = hybrid_vectors.users if role == "user" else hybrid_vectors.items
        return Embedded(vectors(params, content), (content.trained >= 0).astype(np.float32))

    def encode(self, params: training.Params, items: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        if not len(sizes):
            return hybrid_vectors.scored(params)[:0]
        return hybrid_vectors.queries(
            self._encoder, params, items, sizes, self.aversion, self.resemblance
        )

    def reads(self, params: training.Params, timeline: Timeline) -> np.ndarray:
        return (timeline.liked | ("dislike" in params.dense)) & bool(params.dense)

    def user_vectors(self, params: training.Params) -> Vectors:
        return Vectors(params.tables["user"], hybrid_vectors.scored(params))

    def neighbour_vectors(self, params: training.Params) -> Vectors:
        return cosine_vectors(
            hybrid_vectors.scored(params)[:, : params.tables["item_ids"].shape[1]]
        )

    @property
    def _ids(self) -> str:
        return "item_ids"

    def _sequences(self, data: TrainingSet) -> Timeline:
        timeline = data.sequences
        if data.events.time is not None:
            return timeline
        # Each copy of a history has another order, so that no order can be learnt.
        copy, event = np.divmod(
            np.arange(len(timeline) * int(np.clip(_SHUFFLED_EVENTS // len(timeline), 1, 20))),
            len(timeline),
        )
        user = (copy * data.events.num_users + timeline.user[event]).astype(np.int32)
        order = np.argsort(user + np.random.default_rng(0).random(len(user)))
        return dataclasses.replace(timeline.take(event[order]), user=user[order])

    def _wanted(self, timeline: Timeline) -> np.ndarray:
        return timeline.liked

    def _embedding(
        self, data: TrainingSet, streamed: Timeline, dim: int
    ) -> tuple[Embedding, dict[str, tuple[int, int]]]:
        content, counts = self.content(data), data.feedback.item_counts()
        bags = (
            {"item": Bags.of(shared(content["item"].matrix))}
            if content["item"].encoder.size
            else {}
        )
        sides = Sides(bags, {"item": float(self.cold_share)}, None, 0.0)
        disliked, weights = ~streamed.liked[Stream.entries(streamed, streamed.liked)[0]], None
        if self.rebalancing:
            weights = long_tail.rebalanced(counts, long_tail.head(counts, _HEAD))
            weights = (weights * self.rebalancing / np.average(weights, weights=counts)).astype("f")
        gated = bool(self.gate) and "item" in bags
        shapes = {name: (len(counts), dim) for name in ["item_ids", "output"][: 2 - self.tied]}
        shapes |= {f"{role}_features": (content[role].encoder.size, dim) for role in bags}
        shapes |= {"item_frequency": (len(counts), 3)} if gated else {}
        marks, weights = jax.device_put((disliked if disliked.any() else None, weights))
        return described.Described(sides, marks, weights, dim, bool(self.tied), gated), shapes

    def _with_priors(
        self, data: TrainingSet, seed: int, params: training.Params
    ) -> training.Params:
        """With the tables that serve ids by their features alone."""
        users, items = (self.content(data)[role] for role in ROLES)
        if params.dense and data.events.time is None:
            params = params._replace(tables=params.tables | {"unordered": np.ones((1, 1), "f")})
        if not params.dense or not users.encoder.size + items.encoder.size:
            return params
        tables, rng = dict(params.tables), np.random.default_rng(seed)
        read, scored = hybrid_vectors.towered(params, items)
        counts = tables["item_counts"] = np.log1p(data.feedback.item_counts(), dtype="f")[:, None]
        if items.encoder.size:
            targets = np.hstack([scored, counts - counts.mean()])
            strength = float(np.clip(10 * telling_share(items.matrix), 0.3, 3))
            tables["item_prior"] = priors.regression(items.matrix, targets, strength)
            tables["item_projection"] = priors.projection(items.matrix, rng)
        if users.encoder.size:
            timeline = data.sequences.take(self.reads(params, data.sequences))
            rows = np.sort(rng.permutation(np.unique(timeline.user))[:_MOST_USERS])
            timeline = timeline.of_users(rows)
            events = np.where(timeline.liked, timeline.item, ~timeline.item)
            means = hybrid_vectors.states(
                self._encoder, params, read, events, np.bincount(timeline.user)
            )[1]
            tables["user_prior"] = priors.regression(
                users.matrix[rows], means - means.mean(axis=0), 40.0
            )
        return training.Params(tables, params.dense)

    def _encoders(self, objective: NextItem, words: Any) -> dict[str, Any]:
        return super()._encoders(objective, words) | _initial(objective.embedding, words)

    def _start(self, data: TrainingSet, objective: NextItem, seed: int) -> training.Params:
        (tables, dense), rng = super()._start(data, objective, seed), np.random.default_rng(seed)
        embedding = cast(described.Described, objective.embedding)
        for role in embedding.sides.bags:
            shape = (data.content(role).encoder.size, objective.dim)
            tables[f"{role}_features"] = embedding.sides.feature_table(role, shape, rng)
        if embedding.gated:
            tables["item_frequency"] = frequency_features(data.feedback.item_counts(), _HEAD)
        return training.Params(tables, dense)


@jax.jit
def _initial(embedding: described.Described, words: jax.Array) -> dict[str, Any]:
    return embedding.init(jax.random.fold_in(jax.random.wrap_key_data(words, impl=GENERATOR), 0))
