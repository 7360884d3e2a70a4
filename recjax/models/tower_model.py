"""What the models with a tower of ids and features on each side share: settings, start, serving."""

import abc
import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Protocol

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse as sp

from recjax import losses, samplers, scorers, training
from recjax.data.features.content import Content
from recjax.data.training_set import TrainingSet
from recjax.errors import RecjaxError, check_real, check_whole
from recjax.models import blocks, pairwise, settings
from recjax.models.bags import Bags
from recjax.models.interface import Embedded, Vectors, cosine_vectors
from recjax.models.retrieval import SAMPLERS, Retrieval
from recjax.models.settings import Space
from recjax.models.sides import ROLES, Sides, content_layers, content_vectors
from recjax.models.spectral import warm_start
from recjax.training.keys import GENERATOR

_PAIR_LOSSES = {"bpr": losses.bpr}
_SMALL_CATALOGUE = 5000
_NEGATIVES = 512
_MOST_SCORES = 2**28
_WARMUP = 0.05


class Towers(Protocol):
    """An architecture from id rows and content vectors to the vectors that rank. It is hashable."""

    @property
    def dim(self) -> int:
        """The length of an id vector and of a content vector."""

    @property
    def scorer(self) -> scorers.Scorer:
        """How two such vectors make a score."""

    def init(self, key: jax.Array, with_content: tuple[str, ...]) -> dict[str, Any]:
        """Its dense weights, given the sides that have features."""

    def serve(
        self, role: str, dense: dict[str, Any], content: jax.Array | None, *rows: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        """The fields of `Embedded`, from the rows of the side's tables other than its features."""


@dataclasses.dataclass(frozen=True)
class TowerModel(abc.ABC):
    """The settings of every such model. `None` lets the data decide.

    Attributes:
        dim: The length of the vectors.
        epochs: Each draws as many positives as the data has. The learning rate rises over the
            first twentieth of them and falls linearly to zero.
        loss: `"softmax"` over all items, `"sampled_softmax"`, `"bpr"` or a function with the
            signature of `rj.losses.bpr`.
        sampler: `"mixed"` for in-batch and uniform negatives, `"in_batch"`, `"uniform"`,
            `"popularity"` or a `rj.samplers.Sampler` that ignores the query.
        cold_share: The share of users and of items whose id a step hides, or one for each.
        regularization: The L2 strength, or one each for users and items.
        dropout: The rate on rare features and on the hidden layer after them, or one for each.
        learning_rate: Adagrad's peak rate on the tables. That of the layers is a multiple of it.
        batch_size: About how many positives a step has.
    """

    _OTHER_LOSSES: ClassVar[tuple[str, ...]] = ()
    _BIASES: ClassVar[int] = 0

    SPACE: ClassVar[Space] = {
        "learning_rate": (0.02, 0.4),
        "regularization": (0.01, 1.0),
        "dropout": (0.0, 0.6),
        "cold_share": (0.0, 0.4),
    }

    dim: int = 64
    epochs: int | None = None
    loss: str | Callable[..., jax.Array] | None = None
    sampler: str | samplers.Sampler | None = None
    cold_share: float | tuple[float, float] | None = None
    regularization: float | tuple[float, float] | None = None
    dropout: float | tuple[float, float] | None = None
    learning_rate: float | None = None
    batch_size: int | None = None

    def __post_init__(self) -> None:
        for name, most in {"dim": 4096, "epochs": 100_000, "batch_size": 2**18}.items():
            if getattr(self, name) is not None or name == "dim":
                check_whole(name, getattr(self, name), least=int(name != "epochs"), most=most)
        if self.learning_rate is not None:
            check_real("learning_rate", self.learning_rate)
        for name, below in {"regularization": math.inf, "dropout": 1, "cold_share": 1}.items():
            if getattr(self, name) is not None:
                for value in settings.several(name, getattr(self, name), 2):
                    check_real(name, value, zero=True, below=below)
        if self.loss is not None:
            names = ("softmax", "sampled_softmax", *_PAIR_LOSSES, *self._OTHER_LOSSES)
            settings.check_choice("loss", self.loss, names, Callable)
        if self.sampler is not None:
            settings.check_choice("sampler", self.sampler, SAMPLERS, samplers.Sampler)
            if self.loss in ("softmax", *self._OTHER_LOSSES):
                raise RecjaxError(f"loss={self.loss!r} draws no negatives. Leave sampler out.")

    def content(self, data: TrainingSet) -> dict[str, Content]:
        liking = np.flatnonzero(np.diff(data.feedback.likes.indptr))
        return {"user": data.content("user").trained_on(liking), "item": data.content("item")}

    def fit(self, data: TrainingSet, *, seed: int, monitor: training.Monitor) -> training.Trained:
        learner, shapes, plan = self.setup(data, seed)
        start = functools.partial(self._start, data, learner.objective, shapes, seed)
        return training.train(learner, shapes, plan, start, seed=seed, monitor=monitor)

    def setup(
        self, data: TrainingSet, seed: int = 0
    ) -> tuple[training.Learner, training.Params, training.Plan]:
        """What `training.train` needs, with every default settled by the data."""
        content, defaults = self.content(data), self._defaults(data)
        on_rare, on_hidden = settings.pair(self, "dropout", defaults["dropout"])
        shares = settings.pair(self, "cold_share", defaults["cold_share"])
        bags = {
            r: Bags.of(side.matrix, on_rare) for r, side in content.items() if side.encoder.size
        }
        sides = Sides(bags, dict(zip(ROLES, shares, strict=True)), None, on_hidden)
        task, plan = self._task(data)
        regularization = settings.pair(self, "regularization", defaults["regularization"])
        objective = self._objective(data, task, sides, regularization, seed)

        sizes = {f"{role}_ids": (len(content[role]), self.dim + self._BIASES) for role in ROLES}
        sizes |= {f"{role}_features": (content[role].encoder.size, 2 * self.dim) for role in bags}
        sizes |= {name: table.shape for name, table in self._fixed_tables(data).items()}
        tables = {name: jax.ShapeDtypeStruct(size, np.float32) for name, size in sizes.items()}
        initial = functools.partial(_initial, self._towers, tuple(bags))
        dense = jax.eval_shape(initial, np.zeros(2, np.uint32))
        rate = float(self.learning_rate or defaults["learning_rate"])
        learner = training.Learner(
            objective,
            training.Adagrad(rate, 0.3),
            training.MUON if dense else None,
            defaults["dense_factor"] * rate,
            _WARMUP,
        )
        return learner, training.Params(tables, dense), plan

    def embed(self, params: training.Params, role: str, content: Content) -> Embedded:
        tables = {n: table for n, table in params.tables.items() if n.startswith(f"{role}_")}
        features, ids = tables.pop(f"{role}_features", None), tables.pop(f"{role}_ids")
        run = functools.partial(_served, self._towers, role, params.dense)
        return Embedded(*blocks.over_content(run, content, features, ids, *tables.values()))

    def id_weights(self, user: float, item: float) -> tuple[float, float]:
        return user, item

    def user_vectors(self, params: training.Params) -> Vectors:
        return Vectors(params.tables["user"], params.tables["item"], self._towers.scorer)

    def neighbour_vectors(self, params: training.Params) -> Vectors:
        return cosine_vectors(params.tables["item"])

    @property
    @abc.abstractmethod
    def _towers(self) -> Towers: ...

    @abc.abstractmethod
    def _objective(
        self, data: TrainingSet, task: Any, sides: Sides, regularization: Any, seed: int
    ) -> training.Objective: ...

    def _fixed_tables(self, data: TrainingSet) -> dict[str, np.ndarray]:
        """Tables that the towers read and that no step changes."""
        return {}

    def _defaults(self, data: TrainingSet) -> dict[str, Any]:
        likes = data.feedback.likes
        # 1 where a user or an item has 42 likes on average, and more where it has fewer.
        sparseness = np.clip(42 * sum(likes.shape) / likes.nnz, 0.2, 16)
        return {
            "cold_share": (0.05, 0.15),
            "regularization": (
                0.36 * sparseness**0.45,
                0.05 * sparseness**0.6,
            ),
            "dropout": (None, 0.15),
            "learning_rate": 0.08 * sparseness**0.2,
            "dense_factor": 0.2,
            "visits": min(18 * sparseness**0.2, 30),
        }

    def _positives(self, data: TrainingSet) -> sp.csr_array:
        """The likes, each stored as often as it should be drawn."""
        return pairwise.damped(data.feedback.likes)

    def _task(self, data: TrainingSet) -> tuple[Any, training.Plan]:
        likes = data.feedback.likes
        num_users, num_items = np.count_nonzero(np.diff(likes.indptr)), likes.shape[1]
        undecided = self.loss is None and self.sampler is None
        full = self.loss == "softmax" or (undecided and num_items <= _SMALL_CATALOGUE)
        positives = 2 ** round(math.log2(likes.nnz / num_users / 3))
        positives = int(np.clip(positives, 4, 32 if full else 8))
        users = 256 if full or num_users < 8192 else 512
        users = math.ceil(self.batch_size / positives) if self.batch_size else users
        if users * (num_items if full else users + _NEGATIVES) > _MOST_SCORES:
            other = ', or use loss="sampled_softmax"' if full else ""
            raise RecjaxError(
                f"A step would hold more than {_MOST_SCORES:,} scores. Lower batch_size{other}."
            )
        pair_loss = self.loss if callable(self.loss) else _PAIR_LOSSES.get(self.loss or "")
        task = Retrieval.of(
            data.feedback,
            self._positives(data),
            (users, positives, None if full else _NEGATIVES),
            self.sampler or ("uniform" if pair_loss else "mixed"),
            pair_loss,
        )
        steps, epochs = math.ceil(likes.nnz / (users * positives)), self.epochs
        if epochs is None:
            wanted = max(self._defaults(data)["visits"] * num_users / users, 100)
            epochs = max(round(wanted / steps), 1)
        return task, training.Plan.stepwise(epochs, steps, patience=10)

    def _id_vectors(self, data: TrainingSet, rng: np.random.Generator) -> Sequence[np.ndarray]:
        return warm_start(data.feedback.likes, self.dim, rng, 1.3)

    def _start(
        self, data: TrainingSet, objective: Any, shapes: training.Params, seed: int
    ) -> training.Params:
        rng, sides = np.random.default_rng(seed), objective.sides
        tables = {name: np.zeros(like.shape, np.float32) for name, like in shapes.tables.items()}
        for role, vectors in zip(ROLES, self._id_vectors(data, rng), strict=True):
            tables[f"{role}_ids"][:, : self.dim] = vectors
        for role in sides.bags:
            if sides.held:
                tables[f"{role}_ids"][np.asarray(sides.held[role])] = 0
            name = f"{role}_features"
            tables[name] = sides.feature_table(role, tables[name].shape, rng)
        words = rng.integers(2**32, size=2, dtype=np.uint32)
        dense = _initial(self._towers, tuple(sides.bags), words)
        return training.Params(tables | self._fixed_tables(data), dense)


@functools.partial(jax.jit, static_argnames=("towers", "roles"))
def _initial(towers: Towers, roles: tuple[str, ...], words: jax.Array) -> dict[str, Any]:
    keys = jax.random.split(jax.random.wrap_key_data(words, impl=GENERATOR), 3)
    layers, summed = content_layers(towers.dim), jnp.zeros((1, 2 * towers.dim), jnp.float32)
    dense = {role: layers.init(keys[ROLES.index(role)], summed)["params"] for role in roles}
    return dense | towers.init(keys[2], roles)


@functools.partial(jax.jit, static_argnames=("towers", "role"))
def _served(towers: Towers, role: str, dense: Any, summed: Any, *rows: jax.Array) -> Any:
    with blocks.full_precision():
        content = None if summed is None else content_vectors(dense[role], summed, towers.dim)
        return towers.serve(role, dense, content, *rows)
