"""A made-up shop whose structure is known, for trying things and for tests."""

import dataclasses

import numpy as np
import pandas as pd

from recjax.data.interactions import Interactions
from recjax.data.reading import read
from recjax.errors import check_whole

_CATEGORY_SIZE = 100
_START = np.datetime64("2025-01-01T00:00:00")


def synthetic(
    num_users: int = 3000, num_items: int = 2000, num_events: int = 100_000, *, seed: int = 0
) -> Interactions:
    """A seeded, synthetic shop. Results on it say nothing about real data.

    - Long tail: an item's appeal falls as a power of its rank; users' activity is log-normal.
    - Tastes: a user has two favourite categories, and the user's age band leans towards one.
    - Order: three events in ten are the sequel of the user's previous item.
    - Ratings: 1 to 5, higher for good items and in a favourite category.
    - Features: the user's `age` and `region`; the item's `title`, `category` and `price`.

    Args:
        num_users: How many users there are. Each has an event if there are enough events.
        num_items: How many items there are. The rarest may have no events.
        num_events: How many events there are, repeats included.
        seed: The same seed gives the same shop.
    """
    sizes = {"num_users": num_users, "num_items": num_items, "num_events": num_events}
    for name, value in sizes.items():
        check_whole(name, value, least=1, most=2**31 - 1)
    check_whole("seed", seed, least=0)
    rng = np.random.default_rng(seed)
    categories = int(np.clip(num_items // _CATEGORY_SIZE, min(num_items, 4), 200))
    category = np.arange(num_items) * categories // num_items
    edges = np.searchsorted(category, np.arange(categories + 1))
    appeal = np.append(0, np.cumsum((rng.permutation(num_items) + 5.0) ** -0.9))
    age = rng.integers(5, size=num_users)
    favourites = rng.integers(categories, size=(num_users, 2))
    favourites[:, 0] = (age + rng.random(num_users)) * categories / 5

    activity = rng.lognormal(sigma=0.8, size=num_users)
    lengths = rng.multinomial(max(num_events - num_users, 0), activity / activity.sum()) + 1
    user = np.repeat(np.arange(num_users), lengths)[:num_events]
    follows = (rng.random(num_events) < 0.3) & (np.diff(user, prepend=-1) == 0)
    origin = np.maximum.accumulate(np.where(follows, 0, np.arange(num_events)))
    steps = np.arange(num_events) - origin
    pick = np.zeros(num_events, np.int64)
    again = np.flatnonzero(~follows)
    # Picks that lead to a repeat are drawn again a few times, which leaves repeats uncommon.
    for _ in range(4):
        wanted = favourites[user[again], rng.integers(2, size=len(again))]
        browsing = rng.random(len(again)) < 0.25
        low = np.where(browsing, 0, appeal[edges[wanted]])
        high = np.where(browsing, appeal[-1], appeal[edges[wanted + 1]])
        pick[again] = np.searchsorted(appeal[:-1], rng.uniform(low, high), "right") - 1
        # An item's sequel is the next one of its category, so a run of sequels counts upwards.
        shelf = category[pick[origin]]
        item = edges[shelf] + (pick[origin] - edges[shelf] + steps) % np.diff(edges)[shelf]
        again = pd.unique(origin[pd.Index(user << 32 | item).duplicated()])

    suits = (favourites[user] == shelf[:, None]).any(axis=1)
    opinion = 2.5 + 1.5 * suits + rng.normal(0, 0.5, num_items)[item]
    rating = np.clip(np.rint(opinion + rng.normal(0, 0.6, num_events)), 1, 5)
    seconds = np.sort(user << 32 | rng.integers(365 * 86400, size=num_events)) & (2**32 - 1)

    items = np.arange(num_items)
    data = read(
        {
            "user": user + 1,
            "item": item + 1,
            "rating": rating,
            "time": _START + seconds.astype("m8[s]"),
        },
        like=4,
        user_features={
            "user": np.arange(num_users) + 1,
            "age": np.array(["18-24", "25-34", "35-44", "45-59", "60+"])[age],
            "region": rng.choice(["north", "east", "south", "west"], num_users),
        },
        item_features={
            "item": items + 1,
            "title": [f"Synthetic item {number + 1}" for number in items],
            "category": [f"category {number + 1}" for number in category],
            "price": rng.lognormal(rng.normal(3, 0.7, categories)[category], 0.3).round(2),
        },
    )
    return dataclasses.replace(data, name=f"synthetic shop (seed {seed})")
