"""The latest events of a few users, as a server has them."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from recjax.data.ids import Vocabulary, as_ids
from recjax.data.interactions import Interactions, LikeRule
from recjax.data.reading import read
from recjax.errors import RecjaxError

_ANONYMOUS = Vocabulary([0])
_LISTS = (Sequence, Iterator, np.ndarray, pd.Series, pd.Index, pa.Array, pa.ChunkedArray)


def read_sessions(source: Any, rule: LikeRule | None) -> tuple[Interactions, bool]:
    """The events, with ratings judged by a model's rule, and whether they are one bare list."""
    if isinstance(source, Interactions):
        return source, False
    if source is None or (isinstance(source, pd.DataFrame) and source.empty):
        source = []
    if isinstance(source, set | frozenset):
        raise RecjaxError("A set has no order. Pass a session's items as a list, oldest first.")
    if isinstance(source, list | tuple) and source and isinstance(source[0], dict):
        source = pd.DataFrame(source)
    if isinstance(source, str | bytes) or not isinstance(source, _LISTS):
        return read(source, like=rule, rating=None if rule else False), False
    items, item = Vocabulary.encode(as_ids(source), from_text=False)
    item = item[item >= 0]
    user, time = np.zeros(len(item), np.int32), np.arange(len(item))
    return Interactions(_ANONYMOUS, items, user, item, time=time, numbering="session"), True
