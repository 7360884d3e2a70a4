"""Splits of a log into `(train, test)`. Together the two parts are the input, in its order."""

from typing import Any

import numpy as np
import pandas as pd

from recjax.data import sorting
from recjax.data.interactions import Interactions, check_events
from recjax.data.timeline import check_ordered
from recjax.errors import RecjaxError, check_real, check_whole, unknown_name

__all__ = ["by_time", "cold_items", "cold_users", "leave_last_out", "random"]

Split = tuple[Interactions, Interactions]


def leave_last_out(data: Interactions, *, ties: str = "all") -> Split:
    """Holds out what each user did last. A user who would be left with nothing stays in train.

    Args:
        data: Events with times.
        ties: `"all"` holds out every event at the user's last time, so a basket never leaks.
            `"row"` holds out only the last such row of the input, as the literature does.
    """
    if ties not in ("all", "row"):
        raise unknown_name("ties setting", ties, ("all", "row"))
    test = sorting.at_last_time(_times(data, "leave_last_out"), data.user)
    if ties == "row":
        test[test] = ~pd.Series(data.user[test]).duplicated(keep="last").to_numpy()
    has_earlier = np.bincount(data.user[~test], minlength=data.num_users) > 0
    return _parts(data, test & has_earlier[data.user])


def random(data: Interactions, test_fraction: float = 0.2, *, seed: int = 0) -> Split:
    """Holds out a random share of each user's distinct items, rounded up, but never all of them.

    The repeats of a pair stay together, so no pair is on both sides.
    """
    return _parts(data, _lowest(_generator(data, test_fraction, seed), data, test_fraction))


def _lowest(rng: np.random.Generator, data: Interactions, share: float) -> np.ndarray:
    """The events of the lowest items, once each user has shuffled all rows by a bijection."""
    shuffled = rng.integers(2**32, size=data.num_users, dtype=np.uint32)[data.user]
    np.add(shuffled, data.item, out=shuffled, casting="unsafe")
    for factor in rng.integers(2**32, size=3, dtype=np.uint32) | 1:
        shuffled *= factor
        shuffled ^= shuffled >> 16
    keys = np.left_shift(data.user, 32, dtype=np.int64)
    keys |= shuffled
    keys.sort()
    keys = keys[sorting.firsts(keys)]
    starts = keys.searchsorted(np.arange(data.num_users) << 32)
    sizes = np.diff(starts, append=len(keys))
    # Rounding first keeps 15 * 0.2 = 3.0000000000000004 from becoming 4.
    held = np.minimum(np.ceil(np.round(sizes * share, 9)), sizes - 1)
    return shuffled < keys[starts + held.astype(np.int64)].astype(np.uint32)[data.user]


def by_time(data: Interactions, test_fraction: float = 0.2, *, at: Any = None) -> Split:
    """Holds out everything from one moment on. Events at equal times stay together.

    Args:
        data: Events with times.
        test_fraction: About which share of the events to hold out.
        at: The first moment of the test part instead: a number, or a date where times are dates.
    """
    time = _times(data, "by_time")
    if at is None:
        check_real("test_fraction", test_fraction, below=1)
        ordered = np.sort(time)
        first_later = min(np.searchsorted(ordered, ordered[0], "right"), len(time) - 1)
        at = ordered[max(len(time) - max(1, round(len(time) * test_fraction)), first_later)]
    try:
        if time.dtype.kind == "M":
            at = pd.to_datetime(at, utc=True).tz_localize(None).to_datetime64()
        test = time >= at
    except (TypeError, ValueError) as error:
        raise RecjaxError(f"at={at!r} is not a time like those of the data: {time[0]}.") from error
    if test.all() or not test.any():
        raise RecjaxError(
            f"A cut at {at} leaves one part empty: the times run from {time.min()} to {time.max()}."
        )
    return _parts(data, test)


def cold_users(data: Interactions, test_fraction: float = 0.2, *, seed: int = 0) -> Split:
    """Holds out all events of a random share of the users."""
    rng = _generator(data, test_fraction, seed)
    return _parts(data, _share(rng, data.num_users, test_fraction)[data.user])


def cold_items(data: Interactions, test_fraction: float = 0.2, *, seed: int = 0) -> Split:
    """Holds out all events of a random share of the items."""
    rng = _generator(data, test_fraction, seed)
    return _parts(data, _share(rng, data.num_items, test_fraction)[data.item])


def _share(rng: np.random.Generator, size: int, fraction: float) -> np.ndarray:
    return rng.permutation(size) < min(max(1, round(size * fraction)), size - 1)


def _generator(data: Interactions, test_fraction: float, seed: int) -> np.random.Generator:
    check_events("data", data)
    check_real("test_fraction", test_fraction, below=1)
    check_whole("seed", seed, least=0)
    return np.random.default_rng(seed)


def _times(data: Interactions, split: str) -> np.ndarray:
    check_events("data", data)
    return check_ordered(data, split, "use the random split")


def _parts(data: Interactions, test: np.ndarray) -> Split:
    return data.take(~test), data.take(test)
