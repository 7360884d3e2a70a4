"""A column of event types, such as view, cart and skip, as weights and dislikes."""

import math
import numbers
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from recjax.data import values
from recjax.data.columns import plain
from recjax.data.ids import as_text
from recjax.errors import RecjaxError

Meanings = Mapping[Any, float | str]
_USUAL = {
    name: meaning
    for meaning, names in {
        1: "view pageview productview viewitem click play listen watch read "
        "viewed clicked played listened watched",
        3: "cart addtocart addcart basket addtobasket wishlist favorite favourite like save share "
        "addedtocart liked saved shared",
        5: "purchase buy order transaction purchased bought ordered",
        -5: "return refund returned refunded",
        "dislike": "skip dislike hide thumbsdown notinterested skipped disliked hidden",
        "ignore": "impression removefromcart",
    }.items()
    for name in names.split()
}


class Judged(NamedTuple):
    """Each event's weight, whether it is a dislike, whether it is kept, and a line that says so."""

    weight: np.ndarray
    disliked: np.ndarray
    kept: np.ndarray
    note: str


def are_usual(column: pd.Series) -> bool:
    """Whether a column has any of the usual event types."""
    return any(plain(text) in _USUAL for text in values.distinct_texts(column)[1].head(1000))


def judge(column: pd.Series, source: str, given: Meanings | None) -> Judged:
    """The meaning of each cell: that which was given for its type, else the usual one."""
    codes, texts = values.distinct_texts(column)
    values.refuse(codes < 0, column, source, "is empty, and every event needs a type")
    chosen = _checked({} if given is None else given)
    meanings = [chosen.get(_key(text), _USUAL.get(plain(text))) for text in texts]
    if unknown := [text for text, meaning in zip(texts, meanings, strict=True) if meaning is None]:
        raise RecjaxError(
            f"Column {column.name!r} of {source} has event types with no meaning: {unknown[:10]}. "
            'In event_weights, give each a weight, "dislike" or "ignore"; or pass event=False.'
        )
    kinds = np.array(meanings, object)
    weights = np.array([1 if isinstance(meaning, str) else meaning for meaning in meanings], float)
    listed = ", ".join(f"{text}={meaning}" for text, meaning in zip(texts, meanings, strict=True))
    flags = (kinds == "dislike", kinds != "ignore")
    return Judged(weights[codes], flags[0][codes], flags[1][codes], f"Event types: {listed}.")


def _key(name: object) -> str:
    """The type -1 is not the type 1, though `plain` would make it so."""
    text = as_text(name).strip().removesuffix(".0")
    return plain(text) if any(map(str.isalpha, text)) else text


def _checked(given: Meanings) -> dict[str, Any]:
    if not isinstance(given, Mapping):
        raise RecjaxError(f'event_weights takes a dict such as {{"view": 1}}, not {given!r}.')
    for name, meaning in given.items():
        weight = isinstance(meaning, numbers.Real) and math.isfinite(meaning)
        if not weight and meaning not in ("dislike", "ignore"):
            raise RecjaxError(
                f'event_weights: {name!r} must be a number, "dislike" or "ignore", not {meaning!r}.'
            )
    return {_key(name): meaning for name, meaning in given.items()}
