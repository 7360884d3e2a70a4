"""The split that suits a log, for a caller who has chosen none."""

from typing import NamedTuple

import numpy as np

from recjax.data import split
from recjax.data.interactions import Interactions
from recjax.errors import RecjaxError

_ENOUGH_USERS = 200
_LATEST = 0.1


class Holdout(NamedTuple):
    """Two parts of a log, and a phrase for the second."""

    train: Interactions
    test: Interactions
    description: str


def held_out(data: Interactions, seed: int) -> Holdout:
    """A cut in time, which leaks nothing, if enough of the users after it were there before."""
    enough = min(_ENOUGH_USERS, max(data.num_users // 10, 1))
    if data.time is not None and data.time.min() < data.time.max():
        train, test = split.by_time(data, _LATEST)
        known = _known_users(train, test)
        if known.sum() >= max(enough, 0.3 * len(known)) and len(test) < 0.5 * len(data):
            assert test.time is not None
            first = test.time.min()
            since = f", from {first.astype('M8[s]')} on" if data.clock == "dates" else ""
            return Holdout(
                train,
                test,
                f"the latest {len(test) / len(data):.0%} of the events{since.replace('T', ' ')}",
            )
        train, test = split.leave_last_out(data)
        if _known_users(train, test).sum() >= enough:
            return Holdout(train, test, "what each user did last, as few stay beyond a cut in time")
    train, test = split.random(data, seed=seed)
    if not _known_users(train, test).any():
        raise RecjaxError(f"{data.name} has too few likes for each user and item to hold any out.")
    return Holdout(train, test, "a random fifth of each user's items")


def some_users(data: Interactions, share: float, seed: int) -> Interactions:
    """All events of a random share of the users."""
    if share >= 1:
        return data
    kept = np.random.default_rng(seed).permutation(data.num_users) < share * data.num_users
    return data.take(kept[data.user])


def _known_users(train: Interactions, test: Interactions) -> np.ndarray:
    """For each user who likes something in `test`, whether `train` has them and any such item."""
    liked = test.likes()
    reachable = np.bincount(liked.user, (train.items.rows(liked.items.ids) >= 0)[liked.item]) > 0
    return (train.users.rows(liked.users.ids) >= 0) & reachable
