"""`rj.tune`: a search over a model's settings, with Optuna."""

import dataclasses
import math
import numbers
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from recjax import files, fingerprints
from recjax.data.interactions import Interactions, check_events
from recjax.errors import DivergenceError, RecjaxError, check_real, check_whole, unknown_name
from recjax.evaluation import holdout
from recjax.evaluation.comparison import lower_wins
from recjax.evaluation.evaluator import evaluate
from recjax.fitting import check_config, fit
from recjax.models import BuyAgain, Model, settings
from recjax.models.interface import predicts_ratings
from recjax.recommender import Recommender

_CHECKS = 4
_MOST_SCORES = 5e8
_LEAST_USERS = 3000
_RANDOM_TRIALS = 6


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Tuning:
    """The result of `rj.tune`.

    Attributes:
        config: The best settings. Fit them on all events.
        score: Their metric on the validation events. As the best of many, it flatters them.
        metric: That metric's name.
        trials: A row for each trial: its state, score and settings. The first has those given.
    """

    config: Model
    score: float
    metric: str
    trials: pd.DataFrame

    def __repr__(self) -> str:
        states = ", ".join(
            f"{n} {state}" for state, n in self.trials["state"].value_counts().items()
        )
        chosen = ", ".join(
            f"{name}={value!r}" for name, value in settings.changed(self.config).items()
        )
        return (
            f"{type(self.config).__name__}({chosen})\n  has {self.metric} {self.score:.4f} on the "
            f"validation events, and the given settings {self.trials['score'].iloc[0]:.4f}. "
            f"Trials: {states}."
        )


def tune(
    config: Model,
    train: Interactions,
    validation: Interactions | None = None,
    *,
    minutes: float = 5.0,
    trials: int = 100,
    metric: str | None = None,
    exclude_seen: bool | None = None,
    space: settings.Space | None = None,
    study: files.PathLike | None = None,
    seed: int = 0,
    tell: Callable[[str], None] = lambda line: None,
) -> Tuning:
    """Searches for the settings that score best on validation events. Keep test events out of it.

    Args:
        config: The first trial. Settings that differ from their defaults stay as they are.
        train: The events to train on.
        validation: The events to score on; by default held out of `train` as `rj.survey` would.
        minutes: The time limit. Only the first trial runs on beyond it.
        trials: The most trials, those of an earlier call with this `study` included.
        metric: A metric of `rj.evaluate`; by default `"ndcg@10"`, or `"rmse"` for ratings.
        exclude_seen: As in `rj.evaluate`. By default it is on, except for `BuyAgain`.
        space: What to search instead of the model's `SPACE`: by setting, a list of choices or a
            tuple of the two ends of a range.
        study: A file that keeps the trials. A later call with it resumes the search.
        seed: Decides the split, the search and the fits.
        tell: Gets a line as each trial ends.
    """
    import optuna  # slow to import

    check_config(config)
    check_events("train", train)
    check_real("minutes", minutes)
    check_whole("trials", trials, least=1)
    check_whole("seed", seed, least=0)
    deadline, space = time.perf_counter() + 60 * minutes, _space(config, space)
    metric = metric or ("rmse" if predicts_ratings(config) else "ndcg@10")
    k = int(length) if (length := metric.partition("@")[2]).isdecimal() else 10
    exclude_seen = not isinstance(config, BuyAgain) if exclude_seen is None else exclude_seen
    if validation is None:
        train, validation, description = holdout.held_out(train, seed)
        tell(f"Validating on {description}.")
    check_events("validation", validation)
    most_users = max(_MOST_SCORES / train.num_items, _LEAST_USERS)
    sample = holdout.some_users(validation, most_users / validation.num_users, seed)

    def score(model: Recommender) -> float:
        report = evaluate(model, sample, k, exclude_seen=exclude_seen)
        if metric not in report:
            raise unknown_name("metric", metric, report)
        if report.counts["masked_repeats"] == report.counts["targets"] and "@" in metric:
            raise RecjaxError("The validation events have no new like. Pass exclude_seen=False.")
        return report[metric]

    def objective(trial: optuna.Trial) -> float:
        steps: list[int] = []

        def watch(model: Recommender) -> None:
            if not first and time.perf_counter() > deadline:
                raise optuna.TrialPruned
            if steps:
                trial.report(score(model), len(steps))
            steps.append(0)
            if trial.should_prune():
                raise optuna.TrialPruned

        chosen = {} if first else {name: _suggested(trial, name, space[name]) for name in space}
        trial.set_user_attr("chosen", chosen)
        candidate = dataclasses.replace(config, **chosen)
        return score(fit(candidate, train, seed=seed, watch=watch, checks=_CHECKS, progress=False))

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    search = _study(
        study,
        metric,
        seed,
        fingerprints.of(config, train, validation, space, metric, exclude_seen, seed),
    )
    while len(search.trials) < trials:
        first = not any(trial.state.name == "COMPLETE" for trial in search.trials)
        if not first and time.perf_counter() > deadline:
            break
        search.optimize(objective, 1, catch=() if first else (DivergenceError,))
        last = search.trials[-1]
        outcome = f"{metric} {last.value:.4f}" if last.state.name == "COMPLETE" else _state(last)
        chosen = last.user_attrs.get("chosen") or "the given settings"
        tell(f"Trial {last.number + 1}: {outcome} with {chosen}.")
    done = [trial for trial in search.trials if trial.state.is_finished() and trial.params]
    done = [next(trial for trial in search.trials if trial.state.name == "COMPLETE"), *done]
    rows = [
        {
            "state": _state(t),
            "score": math.nan if t.value is None else t.value,
            **t.user_attrs.get("chosen", {}),
        }
        for t in done
    ]
    best = dataclasses.replace(config, **search.best_trial.user_attrs["chosen"])
    return Tuning(best, search.best_value, metric, pd.DataFrame(rows))


def _space(config: Model, given: settings.Space | None) -> settings.Space:
    names = [field.name for field in dataclasses.fields(config)]
    usual = getattr(config, "SPACE", {})
    space = (
        {n: usual[n] for n in usual if n not in settings.changed(config)}
        if given is None
        else given
    )
    for name, values in space.items():
        if name not in names:
            raise unknown_name(f"{type(config).__name__} setting", name, names)
        ends = isinstance(values, tuple) and len(values) == 2
        ends = (
            ends and all(isinstance(end, numbers.Real) for end in values) and values[0] < values[1]
        )
        if not (ends or (isinstance(values, list) and values)):
            raise RecjaxError(
                f"space[{name!r}] must be a list of choices or a rising pair, not {values!r}."
            )
        for value in values:
            dataclasses.replace(config, **{name: value})
    if not space:
        raise RecjaxError(f"This {type(config).__name__} has no setting left to search.")
    return space


def _suggested(trial: Any, name: str, values: Any) -> Any:
    if isinstance(values, list):
        return trial.suggest_categorical(name, values)
    whole = all(isinstance(end, int) for end in values)
    suggest = trial.suggest_int if whole else trial.suggest_float
    value = suggest(name, *values, log=values[0] > 0)
    return value if whole else float(f"{value:.3g}")  # short enough to type


def _state(trial: Any) -> str:
    return {"FAIL": "failed"}.get(trial.state.name, trial.state.name.lower())


def _study(path: files.PathLike | None, metric: str, seed: int, fingerprint: str) -> Any:
    """A new study, or the one in the file."""
    import optuna
    from optuna.storages.journal import JournalFileBackend

    storage, done = None, 0
    if path is not None:
        target = files.check_writable(path)
        if target.exists() and target.stat().st_size and not _is_journal(target):
            raise RecjaxError(f"{path} is not a study file, and would be changed. Choose another.")
        if target.exists():
            os.truncate(target, target.read_bytes().rfind(b"\n") + 1)  # a line that a kill tore
        storage = optuna.storages.JournalStorage(JournalFileBackend(str(target)))
        if set(optuna.get_all_study_names(storage)) - {fingerprint}:
            raise RecjaxError(
                f"{path} holds another search: its data, model, space, metric or seed differ. "
                "Choose another file, or delete this one."
            )
        done = sum(summary.n_trials for summary in optuna.get_all_study_summaries(storage, False))
    return optuna.create_study(
        storage=storage,
        # With the same seed, a resumed search would draw its first trials again.
        sampler=optuna.samplers.TPESampler(
            n_startup_trials=_RANDOM_TRIALS, seed=(seed + done) % 2**32
        ),
        pruner=optuna.pruners.MedianPruner(n_startup_trials=3, n_warmup_steps=2),
        study_name=fingerprint,
        direction="minimize" if lower_wins(metric) else "maximize",
        load_if_exists=True,
    )


def _is_journal(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(11) == b'{"op_code":'
