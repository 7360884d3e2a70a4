"""The likes of each user in each context."""

import dataclasses

import numpy as np
import scipy.sparse as sp

from recjax.data.features.content import Content
from recjax.data.features.encoder import Encoder
from recjax.data.feedback import Feedback
from recjax.data.interactions import Interactions


@dataclasses.dataclass(frozen=True)
class Situations:
    """A situation is a user in a context in which they like something.

    Attributes:
        likes: Situations x items, with the weights of the likes.
        user: Each situation's user row.
        context: Each situation's row in `content`.
        content: The distinct contexts, encoded.
    """

    likes: sp.csr_array
    user: np.ndarray
    context: np.ndarray
    content: Content

    @classmethod
    def of(
        cls, events: Interactions, feedback: Feedback, encoder: Encoder | None = None
    ) -> "Situations | None":
        """`None` if the events have no context that could be learned from."""
        if events.context is None:
            return None
        frame, codes = events.contexts()
        # The encoder keeps a number as a label too only if it sees that number twice.
        twice = np.repeat(np.arange(len(frame)), np.minimum(np.bincount(codes), 2))
        encoder = encoder or Encoder.fit(events.fields["context"], frame.iloc[twice])
        weight = np.ones(len(events)) if events.weight is None else events.weight
        kept = events.liked() & (weight > 0) & (feedback.likes[events.user, events.item] > 0)
        if not encoder.size or not kept.any():
            return None
        keys = events.user[kept].astype(np.int64) << 32 | codes[kept]
        keys, row = np.unique(keys, return_inverse=True)
        entries = (weight[kept], (row.astype(np.int32), events.item[kept]))
        likes = sp.coo_array(entries, (len(keys), events.num_items)).tocsr()
        content = Content(encoder, encoder.encode(frame), np.full(len(frame), -1))
        return cls(likes, (keys >> 32).astype(np.int32), keys.astype(np.int32), content)
