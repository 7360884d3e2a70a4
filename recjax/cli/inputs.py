"""From the text of flags to events, ids and model settings."""

import ast
import dataclasses
import re
from typing import Any

from absl.flags import FlagValues

from recjax.cli.options import COLUMN_FLAGS, PLAIN_READ_FLAGS
from recjax.data.interactions import Interactions, LikeRule
from recjax.data.reading import read
from recjax.errors import RecjaxError, unknown_name
from recjax.models import MODELS, Model


def events(path: str, flags: FlagValues, rule: LikeRule | None = None) -> Interactions:
    """Reads a file as the flags say. `rule` is that of the model which will judge the ratings."""
    keywords = {name: flags[name].value for name in PLAIN_READ_FLAGS}
    keywords |= {name: _columns(flags[name].value) for name in COLUMN_FLAGS}
    if rule is not None:
        for name, value in dataclasses.asdict(rule).items():
            if keywords.pop(name) not in (None, value):
                raise RecjaxError(f"The model was fitted with {name}={value}. Leave --{name} out.")
        keywords["like"] = rule
    return read(path, **keywords)


def _columns(text: str | None) -> Any:
    if text is None or text.lower() == "false":
        return text and False
    columns = [int(part) if part.isdecimal() else part for part in text.split(",")]
    return columns[0] if len(columns) == 1 else columns


def config(name: str, assignments: list[str]) -> Model:
    """A model by name, with `--set` applied. One flag may hold several: `dim=8,epochs=2`."""
    if name.lower() not in MODELS:
        raise unknown_name("model", name, MODELS)
    kind = MODELS[name.lower()]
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
