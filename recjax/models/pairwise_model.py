"""The settings, defaults and training that BPR, FM and BPRkNN share."""

import abc
import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any, ClassVar

import jax
import numpy as np
import optax
import scipy.sparse as sp

from recjax import losses, samplers, training
from recjax.data.feedback import Feedback
from recjax.data.training_set import TrainingSet
from recjax.errors import RecjaxError, check_real, check_whole
from recjax.models import pairwise, settings
from recjax.models.settings import Space
from recjax.seen import ItemSets
from recjax.training import Params

_LOSSES = {"bpr": losses.bpr, "hinge": losses.hinge}
_SAMPLERS: dict[str, Callable[[int], Any]] = {
    "rank_mixture": lambda size: samplers.RankMixture(430 * (size / 3000) ** 0.2),
    "adaptive": lambda size: samplers.Adaptive(430 * (size / 3000) ** 0.5),
    "geometric": lambda size: samplers.Geometric(size / 2),
    "popularity": lambda size: samplers.Popularity(),
    "uniform": lambda size: samplers.Uniform(),
}
_OPTIMIZERS = {"adagrad": training.Adagrad, "sgd": training.SGD}
_RATES = {"adagrad": {"spectral": 0.1, "random": 0.15}, "sgd": {"spectral": 0.05, "random": 0.05}}
_STEPS_PER_BLOCK = 8


@dataclasses.dataclass(frozen=True)
class PairwiseModel(abc.ABC):
    """A model that is trained to rank likes above unseen items. `None` lets the data decide.

    Attributes:
        dim: The length of the vectors.
        epochs: Each draws as many positives as the data has likes. The learning rate falls
            linearly to zero over them. With 0, the model is its initial state.
        sampler: `"rank_mixture"`, `"adaptive"`, `"geometric"`, `"popularity"`, `"uniform"` or a
            `rj.samplers.Sampler`.
        loss: `"bpr"`, `"hinge"` or a function like `rj.losses.bpr`.
        init: `"spectral"` for a warm start from singular vectors, or `"random"`.
        optimizer: `"adagrad"` or `"sgd"`, which touch only a step's rows, or any optax
            transformation, which brings its own rate and touches all rows.
        learning_rate: The initial rate of `"adagrad"` or `"sgd"`.
        regularization: The L2 strength, or one each for the user, the positive and the negative.
        per_user: How many positives and how many negatives are drawn for a user at once. Each
            positive is compared with each negative. `(1, 1)` gives the paper's single triples.
        hardness: How much more a high-scoring negative counts than the user's other negatives.
            With 0 they count the same.
        activity: Users are drawn in proportion to their likes raised to this power. The paper's 1
            favours heavy users; 0 treats all users alike.
        batch_size: About how many positives a step has.
        order: `"bootstrap"` draws likes with replacement; `"user"` goes through them user by user.
    """

    reads_likes: ClassVar[bool] = True
    SPACE: ClassVar[Space] = {
        "dim": [32, 64, 128],
        "learning_rate": (0.02, 0.4),
        "regularization": (0.003, 0.3),
        "hardness": (0.0, 3.0),
        "activity": (0.3, 1.0),
    }

    dim: int = 64
    epochs: int | None = None
    sampler: str | samplers.Sampler = "rank_mixture"
    loss: str | Callable[..., jax.Array] = "bpr"
    init: str = "spectral"
    optimizer: str | optax.GradientTransformation = "adagrad"
    learning_rate: float | None = None
    regularization: float | tuple[float, float, float] | None = None
    per_user: tuple[int, int] = (8, 8)
    hardness: float | None = None
    activity: float = 0.7
    batch_size: int | None = None
    order: str = "bootstrap"

    def __post_init__(self) -> None:
        check_whole("dim", self.dim, least=1, most=4096)
        if self.epochs is not None:
            check_whole("epochs", self.epochs, least=0, most=100_000)
        if self.batch_size is not None:
            check_whole("batch_size", self.batch_size, least=1)
        if self.learning_rate is not None:
            check_real("learning_rate", self.learning_rate)
            if isinstance(self.optimizer, optax.GradientTransformation):
                raise RecjaxError("An optax optimizer has its own rate. Leave learning_rate out.")
        if self.regularization is not None:
            for strength in settings.several("regularization", self.regularization, 3):
                check_real("regularization", strength, zero=True)
        for count in self._per_user(1, 1):
            check_whole("per_user", count, least=1, most=1024)
        if self.hardness is not None:
            check_real("hardness", self.hardness, zero=True)
        check_real("activity", self.activity, zero=True)
        if self.activity > 1:
            raise RecjaxError(f"activity must be from 0 to 1, not {self.activity}.")
        settings.check_choice("init", self.init, ("spectral", "random"))
        settings.check_choice("order", self.order, ("bootstrap", "user"))
        settings.check_choice("sampler", self.sampler, _SAMPLERS, samplers.Sampler)
        settings.check_choice("loss", self.loss, _LOSSES, Callable)
        settings.check_choice(
            "optimizer", self.optimizer, _OPTIMIZERS, optax.GradientTransformation
        )

    def fit(self, data: TrainingSet, *, seed: int, monitor: training.Monitor) -> training.Trained:
        def start() -> Params:
            return Params(self.start(data, np.random.default_rng(seed)), {})

        finished = functools.partial(self.finished, data)
        monitor = monitor.seeing(finished)
        params, history = training.train(*self.setup(data), start, seed=seed, monitor=monitor)
        return training.Trained(finished(params), history)

    def setup(self, data: TrainingSet) -> tuple[training.Learner, Params, training.Plan]:
        """What `training.train` needs, with every default settled by the data."""
        feedback, num_items = data.feedback, data.events.num_items
        scoring, shapes = self.scoring(data)
        likes, owners = self._queries(data)
        positives, negatives = self._per_user(likes.nnz, likes.shape[0])
        sampler = self.sampler
        sampler = _SAMPLERS[sampler](num_items) if isinstance(sampler, str) else sampler
        plan = self._plan(likes, positives, sampler)
        hardness = 1.1 * (num_items / 3000) ** 0.22 if self.hardness is None else self.hardness
        objective = pairwise.Pairwise(
            scoring=scoring,
            visits=jax.device_put(pairwise.visits(likes, self.activity)),
            owners=jax.device_put(owners),
            likes=ItemSets.from_csr(pairwise.damped(likes)),
            seen=ItemSets.from_csr(feedback.seen),
            counts=jax.device_put(feedback.item_counts().astype(np.int32)),
            sampler_init=settings.traced_method(sampler, "init"),
            sampler_sample=settings.traced_method(sampler, "sample"),
            regularization=self._regularization(feedback, negatives),
            hardness=float(hardness),
            batch_size=math.ceil(likes.nnz / (plan.blocks * plan.steps * positives)),
            positives=positives,
            negatives=negatives,
            pair_loss=_LOSSES[self.loss] if isinstance(self.loss, str) else self.loss,
            in_order=self.order == "user",
        )
        tables = {name: jax.ShapeDtypeStruct(shape, np.float32) for name, shape in shapes.items()}
        return training.Learner(objective, self._optimizer(plan.epochs)), Params(tables, {}), plan

    @abc.abstractmethod
    def scoring(self, data: TrainingSet) -> tuple[pairwise.Scoring, dict[str, tuple[int, int]]]:
        """The model, and the shapes of its tables."""

    @abc.abstractmethod
    def start(self, data: TrainingSet, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """The initial tables."""

    @abc.abstractmethod
    def finished(self, data: TrainingSet, params: Params) -> Params:
        """The weights to serve, from those that were trained."""

    def _queries(self, data: TrainingSet) -> tuple[sp.csr_array, np.ndarray | None]:
        """The likes of each query, and each query's user unless the queries are the users."""
        return data.feedback.likes, None

    def _per_user(self, num_likes: int, num_queries: int) -> tuple[int, ...]:
        usual = (min(max(num_likes // num_queries, 1), 8), 8)
        return settings.several("per_user", usual if self.per_user is None else self.per_user, 2)

    def _epochs(self, likes: sp.csr_array) -> int:
        return min(max(40_000_000 // likes.nnz, 20), 100)

    def _plan(self, likes: sp.csr_array, positives: int, sampler: Any) -> training.Plan:
        num_likes = likes.nnz
        epochs = self._epochs(likes) if self.epochs is None else self.epochs
        batch_size = self.batch_size or min(max(num_likes // 100, 256), 16384)
        steps = math.ceil(num_likes / max(batch_size, positives))
        blocks = math.ceil(steps / _STEPS_PER_BLOCK)
        # Sorting the items costs about a third as much as training on `dim` likes of each. But a
        # sampler that is stale for much of a short fit drives the same few items to zero.
        affordable = math.ceil(blocks * likes.shape[1] * self.dim / num_likes)
        refresh_every = max(min(affordable, blocks * epochs // 8), blocks // 4, 1)
        if isinstance(sampler, samplers.Adaptive):
            refresh_every = 1
        return training.Plan(epochs, blocks, math.ceil(steps / blocks), refresh_every)

    def _regularization(self, feedback: Feedback, negatives: int) -> tuple[float, ...]:
        if self.regularization is not None:
            return tuple(map(float, settings.several("regularization", self.regularization, 3)))
        strength = 0.04 * (feedback.likes.nnz / sum(feedback.likes.shape) / 20) ** -0.3
        if self.hardness == 0 or negatives == 1:
            # Easier negatives give smaller gradients, which the same strength would overwhelm.
            strength *= 0.2 if self.sampler in ("uniform", samplers.Uniform()) else 0.5
        return 2 * strength, 0.7 * strength, 1.4 * strength

    def _optimizer(self, epochs: int) -> training.TableOptimizer:
        if not isinstance(self.optimizer, str):
            return training.Dense(self.optimizer)
        rate = _RATES[self.optimizer][self.init]
        if self.init == "spectral":
            # A short fit has no time to recover from large steps that scatter the warm start.
            rate *= min(0.15 * epochs**0.8, 1)
        return _OPTIMIZERS[self.optimizer](float(self.learning_rate or rate))
