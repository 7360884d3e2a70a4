"""The commands, each a function of its flags."""

import dataclasses
import time

from absl.flags import FlagValues

import recjax as rj
from recjax.cli import inputs, output
from recjax.cli.output import tell
from recjax.data.id_lists import read_item_ids
from recjax.models import MODELS

_SERVING_INPUTS = ("model_file", "data", "allow", "deny", "user_features", "item_features")


def compare(flags: FlagValues) -> None:
    configs = {name: inputs.config(name, []) for name in flags.models or MODELS}
    data = rj.datasets.synthetic() if flags.data is None else inputs.events(flags.data, flags)
    tell(data)
    train, test, description = _held_out(data, flags.seed)
    reports, seconds = {}, {}
    for name, config in configs.items():
        began = time.perf_counter()
        try:
            model = rj.fit(config, train, seed=flags.seed)
        except rj.UnsuitedDataError as error:
            if flags.models:
                raise
            tell(f"Left out {name}: {error}")
            continue
        seconds[name] = time.perf_counter() - began
        tell(f"Fitted {name} in {seconds[name]:.1f} s.")
        reports[name] = rj.evaluate(
            model, test, flags.k, exclude_seen=flags.exclude_seen, head=flags.head
        )
    comparison = rj.compare(reports)
    print(
        f"{data.name}: trained on {len(train):,} events, tested on {len(test):,} ({description})."
    )
    print(dataclasses.replace(comparison, table=comparison.table.assign(seconds=seconds)))
    print(*next(iter(reports.values())).notes(), sep="\n")


def _held_out(data: rj.Interactions, seed: int) -> tuple[rj.Interactions, rj.Interactions, str]:
    if data.time is not None:
        train, test = rj.split.leave_last_out(data)
        if test.liked().any():
            return train, test, "what each user did last"
    train, test = rj.split.random(data, seed=seed)
    if not test.liked().any():
        raise rj.RecjaxError(f"{data.name} has too few likes for each user to hold any out.")
    return train, test, "a random fifth of each user's items"


def fit(flags: FlagValues) -> None:
    config = inputs.config(flags.model, flags.set)
    sources = [flags.data, flags.validation, flags.user_features, flags.item_features]
    output.check_target(flags.out, sources)
    train = inputs.events(flags.data, flags)
    tell(train)
    validation = None
    if flags.validation:
        validation = inputs.events(flags.validation, flags, train.rule, features=False)
    began = time.perf_counter()
    model = rj.fit(config, train, validation=validation, seed=flags.seed)
    model.save(flags.out)
    for note in model.notes():
        tell(note)
    tell(f"Fitted {flags.model} in {time.perf_counter() - began:.1f} s and saved {flags.out}.")


def recommend(flags: FlagValues) -> None:
    model, filters = _serving(flags)
    if flags.data is None:
        lists = model.recommend(flags.users, flags.k, exclude_seen=flags.exclude_seen, **filters)
    else:
        events = inputs.events(flags.data, flags, model.rule, features=False)
        lists = model.recommend_for(events, flags.k, exclude_seen=flags.exclude_seen, **filters)
    if cold := lists["user"][lists["source"] == "popular"].nunique():
        tell(f"{cold:,} users are unknown or have no likes, and got the most popular items.")
    output.write_lists(lists, flags.out, escape_formulas=flags.escape_formulas)


def similar(flags: FlagValues) -> None:
    model, filters = _serving(flags)
    lists = model.similar_items(flags.items, flags.k, **filters)
    output.write_lists(lists, flags.out, escape_formulas=flags.escape_formulas)


def _serving(flags: FlagValues) -> tuple[rj.Recommender, dict[str, list[object]]]:
    output.check_format(flags.out)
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
    options = {"exclude_seen": flags.exclude_seen, "history": history, "rolling": flags.rolling}
    print(rj.evaluate(model, test, flags.k, head=flags.head, **options))
