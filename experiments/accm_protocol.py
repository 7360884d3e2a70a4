"""The rating tests of Shi et al. 2018, and one in which the cold ids are truly held out."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import recjax as rj

_PAPER_FIELDS = {"user": ("age", "gender", "occupation"), "item": ("title year", "genres")}
_COLD_SHARE = 0.3
_HELD_SHARE = 0.1


class Parts(NamedTuple):
    """Training and validation events, and the named tests of a model fitted on them."""

    train: rj.Interactions
    validation: rj.Interactions
    tests: dict[str, rj.Interactions]


def with_paper_fields(data: rj.Interactions) -> rj.Interactions:
    """MovieLens without titles and postcodes, by which a model could recognise a renamed id."""
    fields = {
        role: tuple(field for field in data.fields[role] if field.name in names)
        for role, names in _PAPER_FIELDS.items()
    }
    return dataclasses.replace(data, fields=fields)


def paper_split(data: rj.Interactions, seed: int) -> Parts:
    """Random rows, 80/10/10. The test `"30/30"` is `"warm"` with some of its ids renamed."""
    rng = np.random.default_rng(seed)
    share = rng.permutation(len(data)) / len(data)
    train, validation = data.take(share < 0.8), data.take((share >= 0.8) & (share < 0.9))
    warm = data.take(share >= 0.9)
    return Parts(train, validation, {"warm": warm, "30/30": renamed(warm, rng)})


def renamed(test: rj.Interactions, rng: np.random.Generator) -> rj.Interactions:
    """30% of the rows with a new user id and, independently, 30% with a new item id.

    A new id keeps its features. Its ratings under the old id stay in training.
    """
    frame, tables = test.to_pandas(), {}
    for role in ("user", "item"):
        table = test.features(role)
        assert table is not None
        shift = int(table.index.max()) + 1
        frame[role] += shift * (rng.random(len(frame)) < _COLD_SHARE)
        tables[f"{role}_features"] = pd.concat([table, table.set_axis(table.index + shift)])
    options: dict[str, Any] = {"like": test.rule, **tables}
    return rj.read(frame, **options)


def held_out_split(data: rj.Interactions, seed: int) -> Parts:
    """All ratings of a tenth of the users and a tenth of the items, then 90/10 rows of the rest."""
    rng = np.random.default_rng(seed)
    user = (rng.permutation(data.num_users) < _HELD_SHARE * data.num_users)[data.user]
    item = (rng.permutation(data.num_items) < _HELD_SHARE * data.num_items)[data.item]
    rest, validating = ~user & ~item, rng.random(len(data)) < 0.1
    tests = {"new users": user & ~item, "new items": item & ~user, "both new": user & item}
    return Parts(
        data.take(rest & ~validating),
        data.take(rest & validating),
        {name: data.take(mask) for name, mask in tests.items()},
    )
