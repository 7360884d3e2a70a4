"""`rj.survey`: every model that suits a log, on one split and within a time limit."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from recjax.data.interactions import Interactions, check_events
from recjax.errors import RecjaxError, UnsuitedDataError, check_real, check_whole
from recjax.evaluation import holdout
from recjax.evaluation.evaluator import evaluate
from recjax.evaluation.findings import ALLOWED, NEW, Run, Survey
from recjax.fitting import check_config, fit
from recjax.models import MODELS, Model, named
from recjax.recommender import Recommender

_EFFORT = {
    **dict.fromkeys(["popular", "recentlypopular", "buyagain", "itemknn"], 0.0),
    **{"timely": 0.3, "wrmf": 0.3, "ease": 0.3, "bpr": 1.0, "hybrid": 3.0, "sasrec": 2.0},
    **{
        "twotower": 1.0,
        "pnfrec": 2.0,
        "accm": 1.0,
        "fm": 1.0,
        "cdn": 1.0,
        "bprknn": 0.5,
        "svd": 0.2,
    },
}
"""The order in which models run, and their shares of the time that is left."""
_EVENTS_A_MINUTE = 750_000
_SCORES_A_MINUTE = 2e8
_INVERTED_A_SECOND = 5e10  # the cube of the catalogue, for EASE
_LEAST_SECONDS = 4.0
_LEAST_USERS = 2000
_CURVE_USERS = 500
_CHECKS = 6
_FEW_REPEATS = 0.05


def survey(
    data: Interactions,
    models: Sequence[str] | Mapping[str, Model] | None = None,
    *,
    minutes: float = 4.0,
    k: int = 10,
    exclude_seen: bool | None = None,
    head: float = 0.2,
    seed: int = 0,
    tell: Callable[[str], None] = lambda line: None,
) -> Survey:
    """Splits a log, fits models with their defaults, and finds which is best and how sure that is.

    Args:
        data: All events.
        models: Names, or settings by any name; by default all that suit the data. The rules that
            a shop already has are always added.
        minutes: The time limit. Long fits are shortened, a large log is cut down to a sample of
            its users, and models are left out once the time is spent. The result says so.
        k: The length of the lists.
        exclude_seen: `True` judges lists of new items, `False` lists that may repeat a user's own.
            By default the first, and the second too where users have items again.
        head: As in `rj.evaluate`.
        seed: Decides the split, the samples and the fits.
        tell: Gets a line as each model finishes.
    """
    began = time.perf_counter()
    check_events("data", data)
    check_real("minutes", minutes)
    check_real("head", head, below=1)
    check_whole("k", k, least=1)
    check_whole("seed", seed, least=0)
    asked = _configs(models)
    share = _EVENTS_A_MINUTE * max(minutes, 0.5) / len(data)
    parts = holdout.held_out(holdout.some_users(data, share, seed), seed)
    most_users = max(_SCORES_A_MINUTE * minutes / parts.train.num_items, _LEAST_USERS)
    test = holdout.some_users(parts.test, most_users / parts.test.num_users, seed)
    notes = [f"To keep within the time, a random {share:.0%} of the users were used."] * (share < 1)
    notes += [f"{test.num_users:,} of the test users were scored."] * (test is not parts.test)
    parts = parts._replace(test=test)

    repeats = _repeated(parts.train, test)
    views = {NEW: True} if repeats < 1 else {}
    views |= {ALLOWED: False} if repeats >= _FEW_REPEATS else {}
    if exclude_seen and NEW not in views:
        raise RecjaxError("Every test event is a repeat, so there are no new items to judge.")
    if exclude_seen is not None:
        views = {NEW if exclude_seen else ALLOWED: exclude_seen}
    rules = [
        "popular",
        *["recentlypopular"] * (data.time is not None),
        *["buyagain"] * (ALLOWED in views),
    ]
    order = sorted(MODELS, key=[*_EFFORT, *MODELS].index)
    others = asked or {
        name: MODELS[name]() for name in order if name not in ("recentlypopular", "buyagain")
    }
    waiting = {name: MODELS[name]() for name in rules} | others

    runs: dict[str, Run] = {}
    left_out: dict[str, str] = {}
    deadline = began + 0.93 * 60 * minutes
    for name, config in list(waiting.items()):
        left, overheads = deadline - time.perf_counter(), [run.overhead for run in runs.values()]
        efforts = [_EFFORT.get(type(other).__name__.lower(), 1.0) for other in waiting.values()]
        del waiting[name]
        least = max([_LEAST_SECONDS, *overheads[-3:]]) * (efforts[0] > 0)
        if name == "ease":
            least += 2 * parts.train.num_items**3 / _INVERTED_A_SECOND
        try:
            if least > left and name not in rules:
                raise TimeoutError
            seconds = max(
                min(1.5 * left * efforts[0] / (sum(efforts) + 1e-9), left - least / 2), least
            )
            runs[name] = _run(config, parts, views, seconds or None, k=k, head=head, seed=seed)
            tell(f"Fitted {name} in {runs[name].seconds:.1f} s.")
            continue
        except TimeoutError:
            left_out[name] = "There was no time left for it. Raise minutes, or list fewer models."
        except UnsuitedDataError as error:
            left_out[name] = str(error)
        except Exception as error:  # whatever one model does, the others' results are worth having
            left_out[name] = f"It failed with {type(error).__name__}: {error}"
        tell(f"Left out {name}: {left_out[name]}")
    if not runs:
        raise RecjaxError(f"No model could be fitted. {left_out['popular']}")
    return Survey(
        data, parts, runs, left_out, tuple(r for r in rules if r in runs), tuple(notes), k
    )


def _configs(models: Sequence[str] | Mapping[str, Model] | None) -> dict[str, Model]:
    if not isinstance(models, Mapping):
        kinds = map(named, [models] if isinstance(models, str) else models or ())
        return {kind.__name__.lower(): kind() for kind in kinds}
    for name, config in models.items():
        check_config(config, f"models[{name!r}]")
    return {str(name): config for name, config in models.items()}


def _repeated(train: Interactions, test: Interactions) -> float:
    """The share of the liked test events whose user has had the item before."""
    user, item = (
        train.users.rows(test.users.ids)[test.user],
        train.items.rows(test.items.ids)[test.item],
    )
    keys = np.where((user >= 0) & (item >= 0), user.astype(np.int64) * train.num_items + item, -1)
    return float(np.isin(keys[test.liked()], train.pair_keys()).sum() / max(test.liked().sum(), 1))


def _run(
    config: Model,
    parts: holdout.Holdout,
    views: dict[str, bool],
    seconds: float | None,
    seed: int,
    **options: Any,
) -> Run:
    began, watching = time.perf_counter(), []
    sample = holdout.some_users(parts.test, _CURVE_USERS / parts.test.num_users, seed)

    def scored(model: Recommender, test: Interactions, view: str) -> Any:
        report = evaluate(model, test, exclude_seen=views[view], **options)
        return report.slice("new") if views[view] else report

    def watch(model: Recommender) -> dict[str, float]:
        began = time.perf_counter()
        ndcg = scored(model, sample, next(iter(views)))[f"ndcg@{options['k']}"]
        watching.append(time.perf_counter() - began)
        return {"ndcg": ndcg}

    model = fit(
        config, parts.train, seed=seed, seconds=seconds, watch=watch, checks=_CHECKS, progress=False
    )
    fitted = time.perf_counter()
    reports = {view: scored(model, parts.test, view) for view in views}
    overhead = time.perf_counter() - fitted + max(fitted - began - (seconds or np.inf), 0)
    return Run(model, reports, fitted - began - sum(watching), overhead)
