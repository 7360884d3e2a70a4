"""Filters that the standard protocols apply before they split."""

import numpy as np

from recjax.data.interactions import Interactions, check_events
from recjax.errors import RecjaxError, check_whole


def k_core(data: Interactions, k: int, *, item_k: int | None = None) -> Interactions:
    """The largest part in which each user has `k` distinct items and each item `k` distinct users.

    Args:
        data: The events. Dislikes count; filter `data.likes()` to count likes alone.
        k: The least number of items of a user.
        item_k: The least number of users of an item, if it differs from `k`.
    """
    check_events("data", data)
    item_k = k if item_k is None else item_k
    check_whole("k", k, least=1)
    check_whole("item_k", item_k, least=1)
    user, item = np.divmod(np.unique(data.pair_keys()), data.num_items)
    while True:
        users = np.bincount(user, minlength=data.num_users) >= k
        items = np.bincount(item, minlength=data.num_items) >= item_k
        kept = users[user] & items[item]
        if kept.all():
            break
        user, item = user[kept], item[kept]
    if not len(user):
        raise RecjaxError(f"No events of {data.name} are left at k={k}. Try a smaller k.")
    return data.take(users[data.user] & items[data.item])
