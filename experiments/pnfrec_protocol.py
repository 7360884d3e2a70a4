"""The split and the measurements of Ivanova et al. 2025."""

import dataclasses
from typing import NamedTuple

import numpy as np

import recjax as rj
from recjax.data.sorting import at_last_time

METRICS = ("hr@10", "ndcg@10", "delta_hr@10", "delta_ndcg@10", "recall_disliked@10")


class Parts(NamedTuple):
    """The events before the cut, and those after it of two halves of the users."""

    train: rj.Interactions
    validation: rj.Interactions
    test: rj.Interactions


def split(data: rj.Interactions, seed: int = 0) -> Parts:
    """Filters the events and cuts them at the 0.9 quantile of time. `seed` halves the users."""
    if data.rating is None or data.time is None:
        raise rj.UnsuitedDataError(
            f"The protocol needs ratings and times, and this copy of {data.name} lacks them."
        )
    data = data.take(np.bincount(data.item)[data.item] >= 5)
    data = data.take(np.bincount(data.user)[data.user] >= 5)
    assert data.time is not None
    late = data.time > np.quantile(data.time, 0.9, method="lower")
    # The paper takes events one by one, so those at one time get times of their own, in order.
    data = dataclasses.replace(data, time=np.argsort(np.argsort(data.time, kind="stable")))
    train, held = _with_two_likes(data.take(~late)), data.take(late)
    known_user = train.users.rows(held.users.ids)[held.user] >= 0
    held = held.take(known_user & (train.items.rows(held.items.ids)[held.item] >= 0))
    tested = np.random.default_rng(seed).permutation(held.num_users)[held.user] % 2 == 0
    ends_on_like = np.isin(
        held.user, held.user[at_last_time(np.asarray(held.time), held.user) & held.liked()]
    )
    parts = (held.take(chosen) for chosen in (~tested & ends_on_like, tested))
    return Parts(train, *map(_with_two_likes, parts))


def measure(model: rj.Recommender, part: rj.Interactions) -> dict[str, dict[str, dict[str, float]]]:
    """Each user's contribution to each metric, for three choices of targets.

    `last` is the paper's: a user's last event, given all before it. `every` does that for each
    held-out event. `all` ranks once, from the training events, against all held-out ones.
    """
    before, last = rj.split.leave_last_out(part)
    reports = {
        "last": rj.evaluate(model, last, history=before),
        "every": rj.evaluate(model, part, rolling=True),
        "all": rj.evaluate(model, part),
    }
    return {
        name: {m: report.contributions(m).rename(str).to_dict() for m in METRICS if m in report}
        for name, report in reports.items()
    }


def _with_two_likes(events: rj.Interactions) -> rj.Interactions:
    return events.take(np.bincount(events.user, events.liked())[events.user] >= 2)
