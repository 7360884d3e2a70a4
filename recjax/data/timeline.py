"""Each user's events in the order in which they happened."""

import dataclasses
from typing import Any

import numpy as np
import pandas as pd

from recjax.data import sorting
from recjax.data.interactions import Interactions
from recjax.errors import UnsuitedDataError

COLUMNS = ("user", "item", "liked", "weight", "time")
_EPOCH_TIMES = 10**8  # seconds since 1970 have been above this since 1973


def check_ordered(data: Interactions, needed_by: str, otherwise: str = "") -> np.ndarray:
    """The times of events, which an error asks for if there are none."""
    if data.time is None:
        raise UnsuitedDataError(
            f"{needed_by} needs times, and {data.name} has none. Read it with time=<column>, or "
            f'with time="row" if its rows are in order{otherwise and "; or " + otherwise}.'
        )
    return data.time


@dataclasses.dataclass(frozen=True)
class Timeline:
    """Events by user row, then by time. Equal times keep the order in which they were given.

    Attributes:
        user: Each event's user row.
        item: Each event's item row, or -1 for an unknown item.
        liked: Whether each event's rating is that of a like.
        weight: Each event's weight; zero or less for a return.
        time: Each event's time.
        clock: As `Interactions.clock`.
    """

    user: np.ndarray
    item: np.ndarray
    liked: np.ndarray
    weight: np.ndarray
    time: np.ndarray
    clock: str

    def __len__(self) -> int:
        return len(self.user)

    @classmethod
    def of(
        cls, events: Interactions, user: np.ndarray, item: np.ndarray, liked: np.ndarray
    ) -> "Timeline":
        """The timeline of events, given each one's rows and whether it is liked."""
        time = np.zeros(len(events)) if events.time is None else events.time
        weight = np.ones(len(events), np.float32) if events.weight is None else events.weight
        unsorted = cls(user.astype("i"), item.astype("i"), liked, weight, time, events.clock)
        if events.time is not None:
            return unsorted.take(sorting.order(user, time))
        # The order of such rows means nothing, so a hash of the pair replaces it.
        shuffled = pd.util.hash_array(user.astype(np.int64) << 32 | unsorted.item.view(np.uint32))
        return unsorted.take(sorting.order(user, shuffled, liked, -weight))

    def take(self, events: np.ndarray) -> "Timeline":
        """The events that a mask or a list of positions selects."""
        return dataclasses.replace(self, **{name: vars(self)[name][events] for name in COLUMNS})

    def span(self, users: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where each user's events start and end. A row without events has an empty span."""
        users = np.asarray(users, self.user.dtype)  # or the search would convert the whole column
        return np.searchsorted(self.user, users), np.searchsorted(self.user, users, "right")

    def of_users(self, users: np.ndarray) -> "Timeline":
        """The events of some user rows, which become the rows 0, 1, ... in the order given."""
        start, end = self.span(users)
        owner, positions = ranges(start, end - start)
        return dataclasses.replace(self.take(positions), user=owner)

    def places(self) -> np.ndarray:
        """How many events of its user come before each event."""
        sizes = np.bincount(self.user)
        return (np.arange(len(self)) - np.repeat(np.cumsum(sizes) - sizes, sizes)).astype(np.int32)

    def undone_at(self) -> np.ndarray:
        """The position at which each event stops counting, or the timeline's length if never.

        A return never counts. A like is undone by a later dislike of its item, or by a return that
        leaves none of it.
        """
        position, returned = np.arange(len(self)), self.weight <= 0
        undone = np.where(returned, position, len(self))
        against = returned | ~self.liked
        if not against.any():
            return undone
        by_pair = sorting.order(self.user * (self.item.max() + np.int64(2)) + self.item)
        starts, sizes = sorting.runs(self.user[by_pair], self.item[by_pair])
        mixed = np.flatnonzero((sizes > 1) & np.logical_or.reduceat(against[by_pair], starts))
        if len(mixed):
            pair, places = ranges(starts[mixed], sizes[mixed])
            contested = by_pair[places]
            events = self.take(contested)
            sums = pd.DataFrame({"net": events.weight, "all": np.abs(events.weight)}, dtype=float)
            sums = sums.groupby(pair).cumsum()
            # Sums such as 0.1 + 0.2 - 0.3 leave a residue that is no purchase.
            undoes = pd.Series(contested).where(~events.liked | (sums["net"] <= 1e-9 * sums["all"]))
            until = undoes.groupby(pair).bfill().fillna(len(self)).to_numpy(np.int64)
            like = events.liked & (events.weight > 0)
            undone[contested[like]] = until[like]
        return undone

    def merged(self, later: "Timeline") -> tuple["Timeline", np.ndarray]:
        """This timeline with more events, and the position that each of them got.

        They fall into place by their times, after any at the same time. Times on another clock
        cannot be compared, so such events follow all that their user has. Events that are already
        here are replaced, so sending a history again does not double it.
        """
        if comparable(self, later):
            earlier = self.take(~self._has_twin(later))
        else:
            start, end = self.span(later.user)
            time = np.zeros(len(later), self.time.dtype)
            time[end > start] = self.time[end[end > start] - 1]
            earlier, later = (
                self.take(~self._is_resent(later)),
                dataclasses.replace(later, time=time),
            )
        columns: Any = {name: np.append(vars(earlier)[name], vars(later)[name]) for name in COLUMNS}
        both = dataclasses.replace(self, **columns)
        order = sorting.order(both.user, both.time)
        # The later events keep their order among themselves.
        return both.take(order), np.flatnonzero(order >= len(earlier))

    def _has_twin(self, later: "Timeline") -> np.ndarray:
        """Which events `later` has too. Of several that are the same, as many as it has."""
        twin = np.isin(self.item, later.item) & np.isin(self.user, later.user)
        if twin.any():
            twin[twin] = self.take(twin)._keys().isin(later._keys())
        return twin

    def _keys(self) -> pd.MultiIndex:
        frame = pd.DataFrame({name: vars(self)[name] for name in COLUMNS})
        return pd.MultiIndex.from_frame(frame.assign(copy=frame.groupby(list(COLUMNS)).cumcount()))

    def _is_resent(self, later: "Timeline") -> np.ndarray:
        """The events of users whose whole history `later` begins with."""
        later = later.take(later.item >= 0)
        start, end = later.span(self.user)
        position = start + self.places()
        same = np.pad(later.item, (0, 1))[np.minimum(position, end)] == self.item
        return np.bincount(self.user, ~same | (position >= end))[self.user] == 0


def comparable(earlier: Any, later: Any) -> bool:
    """Whether the times of two timelines, or of two logs, are on one clock."""
    if earlier.clock == later.clock == "numbers" and len(earlier) and len(later):
        # Steps 1, 2, 3 of a session, or seconds after milliseconds, are not the distant past.
        first = earlier.time.min()
        return not (first > _EPOCH_TIMES and later.time.max() < first / 100)
    return earlier.clock == later.clock


def ranges(starts: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The ranges laid end to end: for each element, the number of its range, and its value."""
    owner = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
    values = np.repeat(starts - np.cumsum(sizes, dtype=np.int64) + sizes, sizes)
    values += np.arange(len(owner), dtype=np.uint32)
    return owner, values
