"""From the text of flags to events, ids and model settings."""

import ast
import dataclasses
import math
import re
from typing import Any

from absl.flags import FlagValues

from recjax.cli.options import COLUMN_FLAGS, PLAIN_READ_FLAGS
from recjax.data.interactions import Interactions, LikeRule
from recjax.data.reading import read
from recjax.errors import RecjaxError, unknown_name
from recjax.models import Model, named, settings
from recjax.recommender import Recommender, load

_NEXT_SETTING = r",(?=\s*\w+=)(?![^(]*\))"


def events(
    path: str, flags: FlagValues, rule: LikeRule | None = None, *, features: bool = True
) -> Interactions:
    """Reads a file as the flags say. `rule` is that of the model which will judge the ratings."""
    keywords = {name: flags[name].value for name in PLAIN_READ_FLAGS}
    keywords |= {name: _columns(flags[name].value) for name in COLUMN_FLAGS}
    if flags.event_weights:
        meanings = assignments("event_weights", flags.event_weights, "view=1")
        keywords["event_weights"] = {name: _value(text.lower()) for name, text in meanings.items()}
    if features:
        types = assignments("feature_types", flags.feature_types, "zip=category")
        keywords["feature_types"] = {name: kind.lower() for name, kind in types.items()}
    else:
        keywords |= {"user_features": None, "item_features": None}
    if rule is not None:
        for name, value in dataclasses.asdict(rule).items():
            if keywords.pop(name) not in (None, value):
                raise RecjaxError(f"The model was fitted with {name}={value}. Leave --{name} out.")
        keywords["like"] = rule
    return read(path, **keywords)


def saved_model(flags: FlagValues) -> Recommender:
    """The model of `--model_file`, with the users and items of the feature flags.

    Beside `--data`, a table that the model has no use for is left alone, as in training.
    """
    model = load(flags.model_file)
    for role, add in (("user", model.add_users), ("item", model.add_items)):
        table = flags[f"{role}_features"].value
        if table is not None and (flags.data is None or model.reads(role)):
            add(table, encoding=flags.encoding)
    return model


def assignments(flag: str, text: str | None, example: str) -> dict[Any, str]:
    """The names and values of a flag such as `a=1,b=2`."""
    pairs = [part.rpartition("=") for part in text.split(",")] if text else []
    if not all(name for name, _, _ in pairs):
        raise RecjaxError(f"--{flag} takes name=value, such as {example}, not {text!r}.")
    return {name.strip(): value.strip() for name, _, value in pairs}


def _value(text: str) -> Any:
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return math.inf if text == "inf" else text


def _sampler(text: str) -> Any:
    """One of recjax's samplers from its spelling, such as `RankMixture(mean_rank=300)`."""
    name = text.partition("(")[0].strip()
    if name not in settings.SAMPLER_KINDS:
        raise unknown_name("sampler", name, settings.SAMPLER_KINDS)
    try:
        call: Any = ast.parse(text, mode="eval").body
        options = {keyword.arg: ast.literal_eval(keyword.value) for keyword in call.keywords}
        return settings.SAMPLER_KINDS[name](*map(ast.literal_eval, call.args), **options)
    except (SyntaxError, AttributeError, TypeError, ValueError) as error:
        raise RecjaxError(f"--set cannot make a sampler of {text!r}: {error}") from error


def _columns(text: str | None) -> Any:
    if text is None or text.lower() == "false":
        return text and False
    columns = [int(part) if part.isdecimal() else part for part in text.split(",")]
    return columns[0] if len(columns) == 1 else columns


def config(flags: FlagValues, start: Recommender | None = None) -> tuple[Model, list[str]]:
    """The settings of `--model`, or else of `start`, with `--set` applied; and the names set."""
    base = start.config if start and not flags["model"].present else named(flags.model)()
    base = start.config if start and type(base) is type(start.config) else base
    fields, given = [field.name for field in dataclasses.fields(base)], {}
    for assignment in (part for text in flags.set for part in re.split(_NEXT_SETTING, text)):
        setting, equals, value = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise RecjaxError(f"--set takes name=value, such as dim=128, not {assignment!r}.")
        if setting not in fields:
            raise unknown_name(
                f"{type(base).__name__} setting", setting, fields or ["(it has none)"]
            )
        spelled = setting == "sampler" and "(" in value
        given[setting] = _sampler(value) if spelled else _value(value)
    return dataclasses.replace(base, **given), list(given)
