"""The views of the training events from which models learn."""

import functools

import numpy as np
import pandas as pd
import scipy.sparse as sp

from recjax.data import sorting
from recjax.data.features.content import Content
from recjax.data.features.encoder import Encoder
from recjax.data.feedback import Feedback
from recjax.data.interactions import Interactions
from recjax.data.situations import Situations
from recjax.data.timeline import Timeline


class TrainingSet:
    """Each view is built when a model first asks for it."""

    def __init__(self, events: Interactions, known: dict[str, Content] | None = None) -> None:
        """`known` has features that are encoded already, for a fit that continues another."""
        self.events, self._known = events, known or {}
        self._content: dict[tuple[str, bool], Content] = {}

    def content(self, role: str, *, features: bool = True) -> Content:
        """The features of the users or items that have events, or else none for each of them."""
        if role in self._known:
            return self._known[role]
        if (role, features) not in self._content:
            ids, table = self.events.ids(role), self.events.features(role)
            encoder, frame, rows = Encoder(), pd.DataFrame(), np.zeros(0, int)
            if features and table is not None:
                rows = ids.rows(table.index)
                frame, rows = table[rows >= 0], rows[rows >= 0]
                encoder = Encoder.fit(self.events.fields.get(role, ()), frame)
            matrix = sp.csr_array((len(ids), encoder.size), dtype=np.float32)
            content = Content(encoder, matrix, np.arange(len(ids)))
            self._content[role, features] = (
                content.updated(rows, frame) if encoder.size else content
            )
        return self._content[role, features]

    @functools.cached_property
    def feedback(self) -> Feedback:
        return Feedback.of(self.events)

    @functools.cached_property
    def situations(self) -> Situations | None:
        known = self._known.get("context")
        return Situations.of(
            self.events, self.feedback, known.encoder if known is not None else None
        )

    @functools.cached_property
    def ages(self) -> np.ndarray:
        """The share of the events that came after each. Without times, none did."""
        if self.events.time is None:
            return np.zeros(len(self.events))
        order, ages = sorting.order(self.events.time), np.empty(len(self.events))
        starts, sizes = sorting.runs(self.events.time[order])
        ages[order] = np.repeat(1 - (starts + sizes) / len(ages), sizes)
        return ages

    @functools.cached_property
    def like_ages(self) -> np.ndarray:
        """For each entry of `feedback.likes`, the age of its latest event."""
        ages = np.ones(self.feedback.likes.nnz + 1)
        np.minimum.at(ages, self.like_of_event, self.ages)
        return ages[:-1]

    @functools.cached_property
    def like_of_event(self) -> np.ndarray:
        """The entry of `feedback.likes` that each event adds to, or else their number."""
        events, likes = self.events, self.feedback.likes
        numbers = sp.csr_array(
            (np.arange(1, likes.nnz + 1, dtype=np.int32), likes.indices, likes.indptr), likes.shape
        )
        entry = numbers[events.user, events.item] - 1
        adds = (
            events.liked() & (entry >= 0) & (True if events.weight is None else events.weight > 0)
        )
        return np.where(adds, entry, likes.nnz)

    @functools.cached_property
    def timeline(self) -> Timeline:
        events = self.events
        return Timeline.of(events, events.user, events.item, events.liked())

    @functools.cached_property
    def sequences(self) -> Timeline:
        """The timeline without returns, and without the likes that were undone."""
        return self.timeline.take(self.timeline.undone_at() == len(self.timeline))
