"""Small logs written out by hand."""

import dataclasses

import numpy as np
import pandas as pd
import scipy.sparse as sp

import recjax as rj


def events(rows, *extra, **options):
    """Reads rows of `(user, item, *extra)`."""
    return rj.read(pd.DataFrame(rows, columns=["user", "item", *extra]), **options)


def chains(rated=False):
    """User u has the eight items from u on, round a circle of 50, at the times 0 to 7."""
    log = [(user, (user + time) % 50, time, 5) for user in range(200) for time in range(8)]
    return events(log, "time", "rating", **{"like": 4} if rated else {"rating": False})


def rows(data):
    return list(data.to_pandas().itertuples(index=False, name=None))


def with_scores(scores, seen=()):
    """A model of users and items 0, 1, ... that gives exactly these scores."""
    scores = np.asarray(scores, np.float32)
    num_users, num_items = scores.shape
    pairs = [(n % num_users, n % num_items) for n in range(max(scores.shape))]
    model = rj.fit(rj.Popular(), events(pairs))
    history = np.zeros(scores.shape, bool)
    for user, item in seen:
        history[user, item] = True
    tables = {"user": np.eye(num_users, dtype=np.float32), "item": scores.T.copy()}
    params = rj.training.Params(tables, {})
    return dataclasses.replace(model, params=params, seen=sp.csr_array(history))
