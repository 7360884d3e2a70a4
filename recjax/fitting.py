"""`rj.fit`: from a model's settings and events to a `Recommender`."""

import dataclasses
import math
import time
from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd

from recjax import fingerprints
from recjax.continuation import Continuation
from recjax.data.interactions import Interactions, check_events
from recjax.data.training_set import TrainingSet
from recjax.errors import RecjaxError, check_real, check_whole
from recjax.evaluation.evaluator import evaluate
from recjax.files import PathLike
from recjax.models import ContentModel, Model, SequenceModel, settings
from recjax.models.interface import CountingModel, predicts_ratings
from recjax.recommender import Recommender
from recjax.serving import newcomers, sequences, updates
from recjax.training import Monitor, Params
from recjax.training.checkpoints import Checkpoints

_VALIDATION_SCORES = 10**8
_LEAST_VALIDATION_USERS = 2000


def fit(
    config: Model,
    train: Interactions,
    *,
    validation: Interactions | None = None,
    seed: int = 0,
    start: Recommender | None = None,
    checkpoints: PathLike | None = None,
    seconds: float | None = None,
    progress: bool | None = None,
    watch: Callable[[Recommender], Mapping[str, float] | None] | None = None,
    checks: int = 20,
) -> Recommender:
    """Trains a model.

    Args:
        config: The model's settings, such as `rj.BPR()`.
        train: The events to train on. Nothing is held back.
        validation: Events whose NDCG@10 (for a model of ratings, RMSE) decides when to stop and
            which weights to keep. They are not trained on, and afterwards join the users'
            histories.
        seed: The same seed gives the same model on one backend.
        start: A model to go on from. `train` then adds to its events, and its weights are the
            initial ones. It does not change.
        checkpoints: A folder for the state of this fit. If it has that of an interrupted one, the
            fit resumes and ends with the same result.
        seconds: A time limit. The schedule is compressed to the epochs that it allows, so the
            result depends on the machine. Compiling and closed forms are not cut short.
        progress: Whether to show a progress bar; by default on a terminal or in a notebook.
        watch: Gets the model so far, at the start and at each check. Its `history` is that
            moment's row. Any numbers that it returns by name join the history.
        checks: At most how often `validation` and `watch` are used after the start.
    """
    check_config(config)
    check_events("train", train)
    if validation is not None:
        check_events("validation", validation)
    check_whole("seed", seed, least=0)
    check_whole("checks", checks, least=1)
    if seconds is not None:
        check_real("seconds", seconds)
        if checkpoints is not None:
            raise RecjaxError(
                "A fit with a time limit cannot resume. Leave out seconds or checkpoints."
            )
    deadline = time.perf_counter() + (seconds or math.inf)
    monitor = Monitor(None, type(config).__name__, progress, checks, deadline)
    data, earlier = TrainingSet(train), None
    if start is not None:
        earlier = Continuation(start, config, train, validation)
        config, data = earlier.config, earlier.data
        monitor = dataclasses.replace(monitor, warm=earlier.warm)
    model = _unweighted(config, data)
    model = earlier.with_described(model) if earlier else newcomers.met(model, train)
    validate = None if validation is None else _validator(model, validation, seed)
    users = np.arange(len(model.users))

    def measure(params: Params, epoch: float) -> dict[str, float]:
        numbers = {"validation": validate(params)} if validate else {}
        if watch:
            so_far = sequences.encoded(_weighted(model, params), users)
            row = pd.DataFrame([{"epoch": epoch, **numbers}])
            numbers = {**(watch(dataclasses.replace(so_far, history=row)) or {}), **numbers}
        return numbers

    if validate or watch:
        monitor = dataclasses.replace(monitor, measure=measure)
    if checkpoints is not None:
        fingerprint = fingerprints.of(
            config, train, validation, start and start.params, seed, checks
        )
        monitor = dataclasses.replace(monitor, checkpoints=Checkpoints(checkpoints, fingerprint))
    params, history = config.fit(data, seed=seed, monitor=monitor)
    model = dataclasses.replace(_weighted(model, params), history=pd.DataFrame(history))
    if isinstance(config, CountingModel):
        model = dataclasses.replace(model, likes=config.counts(params, data))
    if validation is None:
        return sequences.encoded(model, users)
    others = np.setdiff1d(users, model.users.rows(validation.users.ids))
    return sequences.encoded(model, others).with_history(validation)


def _unweighted(config: Model, data: TrainingSet) -> Recommender:
    """All of a model but its weights. Data that does not suit it is refused."""
    train, feedback = data.events, data.feedback
    if not feedback.likes.nnz:
        raise RecjaxError(
            f"{train.name} has no likes to learn from: every rating is below like=, or every "
            "pair's weights sum to zero or less."
        )
    if isinstance(config, SequenceModel):
        config.check(data)
    content = config.content(data) if isinstance(config, ContentModel) else {}
    return Recommender(
        config=config,
        params=Params({}, {}),
        users=train.users,
        items=train.items,
        seen=feedback.seen,
        trained=content["user"].usable if content else np.diff(feedback.likes.indptr) > 0,
        popularity=feedback.item_counts(),
        rule=train.rule,
        history=pd.DataFrame(),
        timeline=data.timeline if isinstance(config, SequenceModel) else None,
        content=content,
        likes=feedback.likes.astype(np.float32) if getattr(config, "reads_likes", False) else None,
        log=(train,),
    )


def check_config(config: object, name: str = "The first argument") -> None:
    """Refuses anything but settings that can be trained."""
    if isinstance(config, type) or not isinstance(config, Model):
        raise RecjaxError(f"{name} must be a model's settings, such as rj.BPR(), not {config!r}.")
    settings.check_trainable(config)


def _weighted(model: Recommender, params: Params) -> Recommender:
    model = dataclasses.replace(model, params=params)
    return newcomers.embedded(newcomers.embedded(model, "user"), "item")


def _validator(model: Recommender, events: Interactions, seed: int) -> Callable[[Params], float]:
    """Scores weights on the users for whom they matter; on a sample where there are very many."""
    updates.check_readable(model, events)
    model = newcomers.met(model, events)
    if predicts_ratings(model.config):
        return _rating_validator(model, events)
    known = events.item_rows_in(model.items)[events.item] >= 0
    rows = model.users.rows(events.users.ids)
    warm = ((rows >= 0) & model.trained[rows])[events.user]
    users = np.unique(events.user[known & warm & events.liked(model.rule)])
    if not len(users):
        raise RecjaxError("validation has no like of a trained item by a user with training likes.")
    size = max(_LEAST_VALIDATION_USERS, _VALIDATION_SCORES // len(model.items))
    users = np.sort(np.random.default_rng(seed).permutation(users)[:size])
    sample = events.take(np.isin(events.user, users))

    def score(params: Params) -> float:
        candidate = sequences.encoded(_weighted(model, params), rows[users])
        return evaluate(candidate, sample)["ndcg@10"]

    return score


def _rating_validator(model: Recommender, events: Interactions) -> Callable[[Params], float]:
    """Scores weights by minus the RMSE, since higher is better."""
    rated = events.take(events.rated(model.rule))
    if rated.rating is None or not len(rated):
        raise RecjaxError("validation has no ratings, and this model predicts ratings.")
    pairs, ratings = (rated.users.ids[rated.user], rated.items.ids[rated.item]), rated.rating

    def score(params: Params) -> float:
        return -float(np.sqrt(np.mean((_weighted(model, params).predict(*pairs) - ratings) ** 2)))

    return score
