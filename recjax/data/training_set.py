"""The views of the training events from which models learn."""

import functools

from recjax.data.feedback import Feedback
from recjax.data.interactions import Interactions
from recjax.data.timeline import Timeline


class TrainingSet:
    """Each view is built when a model first asks for it."""

    def __init__(self, events: Interactions) -> None:
        self.events = events

    @functools.cached_property
    def feedback(self) -> Feedback:
        return Feedback.of(self.events)

    @functools.cached_property
    def timeline(self) -> Timeline:
        events = self.events
        return Timeline.of(events, events.user, events.item, events.liked())

    @functools.cached_property
    def sequences(self) -> Timeline:
        """The timeline without returns, and without the likes that were undone."""
        return self.timeline.take(self.timeline.undone_at() == len(self.timeline))
