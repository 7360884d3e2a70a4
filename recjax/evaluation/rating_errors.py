"""How far a model's predicted ratings are from the held-out ones."""

from typing import NamedTuple

import numpy as np
import pandas as pd

NAMES = ("rmse", "mae")


class RatingErrors(NamedTuple):
    """For each rated test event, its target, its user's place and its error."""

    target: np.ndarray
    user: np.ndarray
    error: np.ndarray

    def contributions(self, metric: str, part: np.ndarray) -> pd.Series:
        """Each user's influence on a metric over the events of the targets in `part`.

        The metric pools events, and a user's events are not independent. The influences have the
        metric as their mean, and its standard error as theirs.
        """
        chosen = part[self.target]
        sizes = np.abs(self.error[chosen]) ** (2 if metric == "rmse" else 1)
        by_user = pd.Series(sizes, dtype=float).groupby(self.user[chosen])
        if not len(sizes):
            return by_user.sum()
        mean, counts = sizes.mean(), by_user.size()
        deviations = (by_user.sum() - mean * counts) / counts.mean()
        if metric == "mae" or mean == 0:
            return mean + deviations
        return np.sqrt(mean) + deviations / (2 * np.sqrt(mean))
