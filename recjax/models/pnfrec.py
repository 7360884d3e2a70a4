"""PNFRec: SASRec that also learns from dislikes."""

import dataclasses
import math
from typing import Any, ClassVar

from recjax.data.timeline import check_ordered
from recjax.data.training_set import TrainingSet
from recjax.errors import RecjaxError, check_real
from recjax.models import settings
from recjax.models.next_item import NextItem, Task
from recjax.models.sasrec import SASRec, check_dislikes
from recjax.models.settings import Space
from recjax.models.stream import Stream


@dataclasses.dataclass(frozen=True)
class PNFRec(SASRec):
    """An encoder of likes and one of dislikes over shared item vectors (Ivanova et al. 2025).

    The loss is that of the next like, plus `alpha` times that of the next dislike, plus `beta`
    times the contrastive loss. Queries read likes only. It needs times and dislikes, and takes the
    settings of `SASRec`.

    Attributes:
        beta: The weight of the contrastive loss. 0 gives the paper's PNFRec_pn.
        alpha: The weight of the dislikes' encoder. 0 gives the paper's PNFRec_pc.
        positions: Whether the encoders' positional tables are `"shared"` or `"separate"`.
    """

    SPACE: ClassVar[Space] = SASRec.SPACE | {"alpha": (0.02, 1.0), "beta": (0.02, 1.0)}

    beta: float = 0.25
    alpha: float = 0.25
    positions: str = "shared"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_real("alpha", self.alpha, zero=True)
        settings.check_choice("positions", self.positions, ("shared", "separate"))
        if self.events != "likes":
            raise RecjaxError(
                f"PNFRec keeps dislikes apart. For events={self.events!r} use SASRec."
            )

    def check(self, data: TrainingSet) -> None:
        check_ordered(data.events, "PNFRec")
        check_dislikes(data, "PNFRec")

    def _tasks(self, main: Task, data: TrainingSet) -> dict[str, Task]:
        disliked = data.sequences.take(~data.sequences.liked)
        if not self.alpha or not len(Stream.entries(disliked)[0]):
            return {"main": main}
        stream = Stream.of(disliked, data.feedback.seen.shape)
        # An epoch passes over the dislikes once too, and each loss is a mean over its own events.
        rows = min(math.ceil(main.rows * len(stream.user) / len(main.stream.user)), main.rows)
        return {"main": main, "dislike": Task(stream, self.alpha * main.rows / rows, rows)}

    def _encoders(self, objective: NextItem, words: Any) -> dict[str, Any]:
        encoders = super()._encoders(objective, words)
        if self.positions == "shared" and "dislike" in encoders:
            del encoders["dislike"]["positions"]
        return encoders
