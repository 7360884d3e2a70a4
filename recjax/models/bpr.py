"""Bayesian personalised ranking with matrix factorisation."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import optax

from recjax import losses, samplers, training
from recjax.data.feedback import Feedback
from recjax.data.training_set import TrainingSet
from recjax.errors import RecjaxError, check_real, check_whole
from recjax.models import pairwise, settings
from recjax.models.interface import Vectors, cosine_vectors
from recjax.models.spectral import warm_start
from recjax.seen import ItemSets

_LOSSES = {"bpr": losses.bpr}
_OPTIMIZERS = {"adagrad": training.Adagrad, "sgd": training.SGD}
_RATES = {"adagrad": {"spectral": 0.1, "random": 0.15}, "sgd": {"spectral": 0.05, "random": 0.05}}
_STEPS_PER_BLOCK = 8


@dataclasses.dataclass(frozen=True)
class BPR:
    """Matrix factorisation trained to rank a user's likes above unseen items (Rendle et al. 2009).

    Weights and repeats make a like more likely to be drawn, by the logarithm of how far its total
    exceeds the median. Dislikes are neither positives nor negatives. `None` lets the data decide.

    Attributes:
        dim: The length of the vectors.
        epochs: Each draws as many positives as the data has likes. The learning rate falls
            linearly to zero over them. With 0, the model is its initial state.
        sampler: `"rank_mixture"`, `"uniform"` or a `rj.samplers.Sampler`.
        loss: `"bpr"` or a function with the signature of `rj.losses.bpr`.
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
    """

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
        for count in self._per_user:
            check_whole("per_user", count, least=1, most=1024)
        if self.hardness is not None:
            check_real("hardness", self.hardness, zero=True)
        check_real("activity", self.activity, zero=True)
        if self.activity > 1:
            raise RecjaxError(f"activity must be from 0 to 1, not {self.activity}.")
        settings.check_choice("init", self.init, ("spectral", "random"))
        settings.check_choice(
            "sampler", self.sampler, ("rank_mixture", "uniform"), samplers.Sampler
        )
        settings.check_choice("loss", self.loss, _LOSSES, Callable)
        settings.check_choice(
            "optimizer", self.optimizer, _OPTIMIZERS, optax.GradientTransformation
        )

    def fit(self, data: TrainingSet, *, seed: int, monitor: training.Monitor) -> training.Trained:
        start = functools.partial(self._start, data.feedback, seed)
        return training.train(*self.setup(data.feedback), start, seed=seed, monitor=monitor)

    def setup(self, feedback: Feedback) -> tuple[training.Learner, training.Params, training.Plan]:
        """What `training.train` needs, with every default settled by the data."""
        num_users, num_items = feedback.likes.shape
        num_likes = feedback.likes.nnz
        positives, negatives = self._per_user
        plan = self._plan(feedback)
        sampler = self._sampler(num_items)
        hardness = 1.1 * (num_items / 3000) ** 0.22 if self.hardness is None else self.hardness
        objective = pairwise.Pairwise(
            visits=jax.device_put(pairwise.visits(feedback.likes, self.activity)),
            likes=ItemSets.from_csr(pairwise.damped(feedback.likes)),
            seen=ItemSets.from_csr(feedback.seen),
            counts=jax.device_put(feedback.item_counts().astype(np.int32)),
            sampler_init=settings.traced_method(sampler, "init"),
            sampler_sample=settings.traced_method(sampler, "sample"),
            regularization=self._regularization(feedback),
            hardness=float(hardness),
            batch_size=math.ceil(num_likes / (plan.blocks * plan.steps * positives)),
            positives=positives,
            negatives=negatives,
            pair_loss=_LOSSES[self.loss] if isinstance(self.loss, str) else self.loss,
        )
        shapes = {
            "user": jax.ShapeDtypeStruct((num_users, self.dim), np.float32),
            "item": jax.ShapeDtypeStruct((num_items, self.dim), np.float32),
        }
        return (
            training.Learner(objective, self._optimizer(plan.epochs)),
            training.Params(shapes, {}),
            plan,
        )

    def user_vectors(self, params: training.Params) -> Vectors:
        return Vectors(params.tables["user"], params.tables["item"])

    def neighbour_vectors(self, params: training.Params) -> Vectors:
        return cosine_vectors(params.tables["item"])

    @property
    def _per_user(self) -> tuple[int, ...]:
        return settings.several("per_user", self.per_user, 2)

    def _plan(self, feedback: Feedback) -> training.Plan:
        num_likes = feedback.likes.nnz
        epochs = min(max(40_000_000 // num_likes, 20), 100) if self.epochs is None else self.epochs
        batch_size = self.batch_size or min(max(num_likes // 100, 256), 16384)
        steps = math.ceil(num_likes / max(batch_size, self._per_user[0]))
        blocks = math.ceil(steps / _STEPS_PER_BLOCK)
        # Sorting the items costs about a third as much as training on `dim` likes of each. But a
        # sampler that is stale for much of a short fit drives the same few items to zero.
        affordable = math.ceil(blocks * feedback.likes.shape[1] * self.dim / num_likes)
        refresh_every = max(min(affordable, blocks * epochs // 8), blocks // 4, 1)
        return training.Plan(epochs, blocks, math.ceil(steps / blocks), refresh_every)

    def _sampler(self, num_items: int) -> Any:
        if self.sampler == "rank_mixture":
            return samplers.RankMixture(430 * (num_items / 3000) ** 0.2)
        return samplers.Uniform() if self.sampler == "uniform" else self.sampler

    def _regularization(self, feedback: Feedback) -> tuple[float, ...]:
        if self.regularization is not None:
            return tuple(map(float, settings.several("regularization", self.regularization, 3)))
        strength = 0.04 * (feedback.likes.nnz / sum(feedback.likes.shape) / 20) ** -0.3
        if self.hardness == 0 or self._per_user[1] == 1:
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

    def _start(self, feedback: Feedback, seed: int) -> training.Params:
        rng = np.random.default_rng(seed)
        if self.init == "random":
            users, items = (
                0.3 * (rng.standard_normal((size, self.dim), np.float32) / math.sqrt(self.dim))
                for size in feedback.likes.shape
            )
        else:
            users, items = warm_start(feedback.likes, self.dim, rng, 0.9)
        return training.Params({"user": users, "item": items}, {})
