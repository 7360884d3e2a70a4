"""From the text of flags to events, ids and model settings."""

import ast
import dataclasses
import re
from typing import Any

from absl.flags import FlagValues

from recjax import newcomers
from recjax.cli.options import COLUMN_FLAGS, PLAIN_READ_FLAGS
from recjax.data.interactions import Interactions, LikeRule
from recjax.data.reading import read
from recjax.errors import RecjaxError, unknown_name
from recjax.models import MODELS, Model
from recjax.recommender import Recommender, load


def events(
    path: str, flags: FlagValues, rule: LikeRule | None = None, *, features: bool = True
) -> Interactions:
    """Reads a file as the flags say. `rule` is that of the model which will judge the ratings."""
    keywords = {name: flags[name].value for name in PLAIN_READ_FLAGS}
    keywords |= {name: _columns(flags[name].value) for name in COLUMN_FLAGS}
    if features:
        keywords["feature_types"] = _feature_types(flags.feature_types)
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
        if table is not None and (flags.data is None or newcomers.reads(model, role)):
            add(table, encoding=flags.encoding)
    return model


def _feature_types(text: str | None) -> dict[Any, str]:
    pairs = [part.rpartition("=") for part in text.split(",")] if text else []
    if not all(name for name, _, _ in pairs):
        raise RecjaxError(f"--feature_types takes column=type, such as zip=category, not {text!r}.")
    return {name.strip(): kind.strip().lower() for name, _, kind in pairs}


def _columns(text: str | None) -> Any:
    if text is None or text.lower() == "false":
        return text and False
    columns = [int(part) if part.isdecimal() else part for part in text.split(",")]
    return columns[0] if len(columns) == 1 else columns


def config(name: str, assignments: list[str]) -> Model:
    """A model by name, with `--set` applied. One flag may hold several: `dim=8,epochs=2`."""
    spelled = re.sub("[-_]", "", name.lower())
    if spelled not in MODELS:
        raise unknown_name("model", name, MODELS)
    kind = MODELS[spelled]
    fields = [field.name for field in dataclasses.fields(kind)]
    settings = {}
    for assignment in (part for text in assignments for part in re.split(r",(?=\s*\w+=)", text)):
        setting, equals, value = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise RecjaxError(f"--set takes name=value, such as dim=128, not {assignment!r}.")
        if setting not in fields:
            raise unknown_name(f"{name} setting", setting, fields or ["(it has none)"])
        try:
            settings[setting] = ast.literal_eval(value)
        except (ValueError, SyntaxError):
            settings[setting] = value
    return kind(**settings)
