"""`rj.evaluate`."""

import copy
from collections.abc import Sequence
from typing import Any

from recjax.data.interactions import Interactions, check_events
from recjax.errors import RecjaxError, check_real, check_share, check_whole
from recjax.evaluation.report import Report
from recjax.evaluation.targets import Targets
from recjax.recommender import Recommender
from recjax.serving import newcomers


def evaluate(
    model: Recommender,
    test: Interactions,
    k: int | Sequence[int] = 10,
    *,
    exclude_seen: bool = True,
    history: Interactions | None = None,
    rolling: bool = False,
    allow: Any = None,
    deny: Any = None,
    head: float = 0.2,
    tail_share: float = 0.0,
) -> Report:
    """Ranks the whole catalogue for each user of `test`.

    Args:
        model: From `rj.fit` or `rj.load`.
        test: Held-out events, matched by raw id and judged by the model's like threshold.
        k: The length of the lists, or several lengths.
        exclude_seen: Whether the items in a user's history are left out of the ranking.
        history: Untrained events to add to the users' histories first.
        rolling: Whether each test event is scored given all the events before its time.
        allow: The only item ids to rank, such as the new ones. Any other target is a miss.
        deny: Item ids not to rank.
        head: The share of the items with training events, by likes, in the slice `"head"`.
        tail_share: As in `recommend`. It changes the lists, and not `auc` or `hlu`.
    """
    if not isinstance(model, Recommender):
        raise RecjaxError(f"evaluate takes the result of rj.fit or rj.load first, not {model!r}.")
    check_events("test", test)
    check_real("head", head, below=1)
    check_share("tail_share", tail_share)
    lengths = tuple(k) if isinstance(k, list | tuple) and k else (k,)
    for length in lengths:
        check_whole("k", length, least=1)
    if history is not None:
        model = model.with_history(history)
    # The report reads its model later, and `add_items` may have changed the caller's by then.
    model = copy.copy(newcomers.met(model, test))
    ks = tuple(sorted({int(length) for length in lengths}))
    options = (bool(exclude_seen), bool(rolling), allow, deny, head, tail_share)
    return Report(Targets(model, test, ks[-1], *options), ks, test.name)
