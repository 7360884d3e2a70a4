"""The commands, each a function of its flags."""

import itertools
import shlex
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pandas as pd
from absl.flags import FlagValues

import recjax as rj
from recjax.cli import inputs, options, output
from recjax.cli.output import tell
from recjax.data.id_lists import read_item_ids
from recjax.errors import check_real
from recjax.models import named, settings
from recjax.serving import lists

_DATA_INPUTS = ("data", "validation", "user_features", "item_features")
_SERVING_INPUTS = ("model_file", "allow", "deny", *_DATA_INPUTS)
_MINUTES, _SHOP_MINUTES = 4.0, 0.7


def compare(flags: FlagValues) -> None:
    began, minutes = time.perf_counter(), _minutes(flags)
    models = [named(name).__name__ for name in flags.models or ()]
    report = _free_report() if flags.report is None else flags.report or None
    output.check_target(report, [flags[name].value for name in _DATA_INPUTS], "report")
    data = rj.datasets.synthetic() if flags.data is None else inputs.events(flags.data, flags)
    tell(data)
    survey = rj.survey(
        data,
        models,
        minutes=max(minutes - (time.perf_counter() - began) / 60, minutes / 10),
        k=flags.k,
        exclude_seen=flags.exclude_seen if flags["exclude_seen"].present else None,
        head=flags.head,
        seed=flags.seed,
        tell=tell,
    )
    print(survey)
    for view in survey.views if flags.data else ():
        print(f"\nFor {view}:", *survey.commands(view, options.reading(flags)), sep="\n  ")
    if report:
        survey.save(report, options.reading(flags))
        tell(f"Wrote {report}.")


def _minutes(flags: FlagValues) -> float:
    usual = _MINUTES if flags.data else _SHOP_MINUTES
    minutes = usual if flags.minutes is None else flags.minutes
    check_real("--minutes", minutes)
    return minutes


def _free_report() -> str:
    """`report.html`, or a numbered name if that is a file which recjax did not write."""
    for number in itertools.count(1):
        path = Path(f"report-{number}.html" if number > 1 else "report.html")
        if path.is_file():
            with path.open("rb") as file:
                if b'name="generator" content="recjax' in file.read(200):
                    break
        elif not path.exists():
            break
    return str(path)


def tune(flags: FlagValues) -> None:
    (config, fixed), minutes = inputs.config(flags), _minutes(flags)
    train, validation = _training(flags)
    found = rj.tune(
        config,
        train,
        validation,
        minutes=minutes,
        trials=flags.trials,
        metric=flags.metric,
        exclude_seen=flags.exclude_seen if flags["exclude_seen"].present else None,
        space={
            name: ends for name, ends in getattr(config, "SPACE", {}).items() if name not in fixed
        },
        study=flags.study,
        seed=flags.seed,
        tell=tell,
    )
    line = ["recjax", "fit", *options.reading(flags), *settings.as_flags(found.config)]
    print(found, shlex.join([*line, "--out=model.recjax"]), sep="\n")


def fit(flags: FlagValues) -> None:
    start = rj.load(flags.model_file) if flags.model_file else None
    config = inputs.config(flags, start)[0]
    output.check_target(flags.out, [flags[name].value for name in _DATA_INPUTS])
    train, validation = _training(flags, start)
    began = time.perf_counter()
    model = rj.fit(
        config,
        train,
        validation=validation,
        seed=flags.seed,
        start=start,
        checkpoints=flags.checkpoints,
    )
    model.save(flags.out)
    for note in model.notes():
        tell(note)
    name = type(config).__name__.lower()
    tell(f"Fitted {name} in {time.perf_counter() - began:.1f} s and saved {flags.out}.")


def _training(
    flags: FlagValues, start: rj.Recommender | None = None
) -> tuple[rj.Interactions, rj.Interactions | None]:
    train = inputs.events(flags.data, flags, start.rule if start else None)
    tell(train)
    if not flags.validation:
        return train, None
    return train, inputs.events(flags.validation, flags, train.rule, features=False)


def recommend(flags: FlagValues) -> None:
    model, chosen = _serving(flags)
    chosen |= {"exclude_seen": flags.exclude_seen, "tail_share": flags.tail_share}
    chosen["context"] = inputs.assignments("in_context", flags.in_context, "hour=18") or None
    if flags.data is None:
        parts = model.recommend_in_parts(flags.users, flags.k, **chosen)
    else:
        events = inputs.events(flags.data, flags, model.rule, features=False)
        parts = iter([model.recommend_for(events, flags.k, **chosen)])
    output.write_lists(_counted(parts), flags.out, escape_formulas=flags.escape_formulas)


def _counted(parts: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    cold = 0
    for part in parts:
        cold += (part["source"][part["rank"] == 1] == "popular").sum()
        yield part
    if cold:
        tell(f"{cold:,} users are unknown or have no likes, and got the most popular items.")


def similar(flags: FlagValues) -> None:
    model, filters = _serving(flags)
    found = model.similar_items(flags.items, flags.k, **filters)
    output.write_lists(found, flags.out, escape_formulas=flags.escape_formulas)


def _serving(flags: FlagValues) -> tuple[rj.Recommender, dict[str, Any]]:
    if flags.out is not None:
        lists.format_of(flags.out)
    output.check_target(flags.out, [flags[name].value for name in _SERVING_INPUTS])
    model = inputs.saved_model(flags)
    paths = {"allow": flags.allow, "deny": flags.deny}
    return model, {
        name: read_item_ids(p, model.items) for name, p in paths.items() if p is not None
    }


def evaluate(flags: FlagValues) -> None:
    model = inputs.saved_model(flags)
    test = inputs.events(flags.data, flags, model.rule, features=False)
    tell(test)
    history = (
        inputs.events(flags.history, flags, model.rule, features=False) if flags.history else None
    )
    chosen = {"exclude_seen": flags.exclude_seen, "history": history, "rolling": flags.rolling}
    print(rj.evaluate(model, test, flags.k, head=flags.head, tail_share=flags.tail_share, **chosen))
