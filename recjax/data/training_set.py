"""The views of the training events from which models learn."""

import functools

import numpy as np
import pandas as pd
import scipy.sparse as sp

from recjax.data.features.content import Content
from recjax.data.features.encoder import Encoder
from recjax.data.feedback import Feedback
from recjax.data.interactions import Interactions
from recjax.data.situations import Situations
from recjax.data.timeline import Timeline


class TrainingSet:
    """Each view is built when a model first asks for it."""

    def __init__(self, events: Interactions) -> None:
        self.events = events
        self._content: dict[tuple[str, bool], Content] = {}

    def content(self, role: str, *, features: bool = True) -> Content:
        """The features of the users or items that have events, or else none for each of them."""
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
        return Situations.of(self.events, self.feedback)

    @functools.cached_property
    def timeline(self) -> Timeline:
        events = self.events
        return Timeline.of(events, events.user, events.item, events.liked())

    @functools.cached_property
    def sequences(self) -> Timeline:
        """The timeline without returns, and without the likes that were undone."""
        return self.timeline.take(self.timeline.undone_at() == len(self.timeline))
