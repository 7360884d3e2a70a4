"""Metrics of one model on one test set."""

import functools
from collections.abc import Callable, Iterator, Mapping

import jax
import numpy as np
import pandas as pd
import scipy.special

from recjax import metrics
from recjax.errors import unknown_name
from recjax.evaluation.targets import Targets

_AT_K = {
    "hr": metrics.hit_rate,
    "recall": metrics.recall,
    "precision": metrics.precision,
    "ndcg": metrics.ndcg,
    "map": metrics.average_precision,
    "mrr": metrics.reciprocal_rank,
}
_HALF_LIFE_DEPTH = 100  # a hit further down adds less than float32 can hold
_NOTES = {
    "not_liked": "test pairs are dislikes or returns, and never hits",
    "cold_users": "users are unknown or have no training likes, and got the most popular items",
    "unknown_items": "targets are unreachable, and count as misses: items unknown to the model",
    "masked_repeats": "targets are unreachable, and count as misses: repeats of seen items "
    "(exclude_seen=False allows them)",
}


def half_width(variance_of_mean: float, count: int) -> float:
    """Half of a 95% t-interval around a mean of `count` values."""
    if count < 2:
        return np.inf
    return float(scipy.special.stdtrit(count - 1, 0.975) * np.sqrt(variance_of_mean))


class Report(Mapping[str, float]):
    """Means over users, by name: `report["ndcg@10"]`. Over no users, a metric is 0 and AUC 0.5.

    `auc` and `hlu` need every target's full rank, which is computed when one is first asked for.
    """

    def __init__(
        self, targets: Targets, ks: tuple[int, ...], name: str, part: np.ndarray | None = None
    ) -> None:
        self.targets, self.ks, self.name = targets, ks, name
        self._part = np.ones(len(targets.user), bool) if part is None else part
        self._num_relevant = np.bincount(targets.user[self._part], minlength=len(targets.users))
        self._values: dict[str, pd.Series] = {}

    def __iter__(self) -> Iterator[str]:
        yield from (f"{metric}@{k}" for k in self.ks for metric in (*_AT_K, "coverage"))
        yield from ("auc", "hlu")

    def __len__(self) -> int:
        return len(list(iter(self)))

    def __contains__(self, metric: object) -> bool:
        return metric in list(self)

    def __getitem__(self, metric: str) -> float:
        if metric not in self:
            raise KeyError(str(unknown_name("metric", metric, self)))
        if metric.startswith("coverage@"):
            lists = self.targets.lists[self._num_relevant > 0, : int(metric.partition("@")[2])]
            return np.count_nonzero(np.bincount(lists[lists >= 0])) / len(self.targets.model.items)
        values = self.by_user(metric)
        return float(values.mean()) if len(values) else 0.5 if metric == "auc" else 0.0

    @property
    def counts(self) -> dict[str, int]:
        """How many users and targets the whole test set has, and how many of them are special."""
        return self.targets.counts

    @property
    def user_metrics(self) -> list[str]:
        """The metrics that each user has a value of: all but coverage."""
        return [metric for metric in self if not metric.startswith("coverage@")]

    @property
    def per_user(self) -> pd.DataFrame:
        """Every metric for every user, indexed by raw id."""
        return pd.DataFrame({metric: self.by_user(metric) for metric in self.user_metrics})

    def by_user(self, metric: str) -> pd.Series:
        """One metric for each user who has a target; for AUC, a reachable one."""
        if metric not in self.user_metrics:
            raise unknown_name("per-user metric", metric, self.user_metrics)
        if metric not in self._values:
            values = pd.Series(self._compute(metric), self.targets.users.rename("user"), float)
            self._values[metric] = values[self._num_relevant > 0].dropna()
        return self._values[metric].copy()

    def interval(self, metric: str) -> tuple[float, float]:
        """The 95% interval of a metric's mean, from its spread over users."""
        values = self.by_user(metric)
        half = half_width(values.var() / max(len(values), 1), len(values))
        return max(self[metric] - half, 0.0), min(self[metric] + half, 1.0)

    def slice(self, name: str) -> "Report":
        """The same lists judged against a part of the targets.

        `head` is the most liked fifth of the catalogue, `tail` the rest. `cold` has an unknown item
        or a user with no training likes, `warm` neither. `repeat` is in the user's history, `new`
        is not.
        """
        if name not in self.targets.slices:
            raise unknown_name("slice", name, self.targets.slices)
        part = self._part & self.targets.slices[name]
        return Report(self.targets, self.ks, f"{self.name}, {name}", part)

    def to_pandas(self) -> pd.DataFrame:
        """A row for each metric: its value, its interval, and its value in each proper slice."""
        intervals = {metric: self.interval(metric) for metric in self.user_metrics}
        table = pd.DataFrame({"value": dict(self)})
        table = table.join(pd.DataFrame(intervals, ["low", "high"]).T)
        for name, mask in self.targets.slices.items():
            if 0 < (self._part & mask).sum() < self._part.sum():
                table[name] = pd.Series(dict(self.slice(name)))
        return table

    def fingerprint(self) -> int:
        """Equal for reports on the same targets."""
        return int(self.targets.hashes[self._part].sum())

    def notes(self) -> list[str]:
        """A sentence for each kind of test event that got special treatment."""
        return [f"{self.counts[key]:,} {note}." for key, note in _NOTES.items() if self.counts[key]]

    def __repr__(self) -> str:
        model = type(self.targets.model.config).__name__
        sizes = f"{np.count_nonzero(self._num_relevant):,} users, {self._part.sum():,} targets"
        table = self.to_pandas().to_string(float_format="{:.4f}".format, na_rep="")
        return "\n".join([f"{model} on {self.name}: {sizes}", table, *self.notes()])

    def _compute(self, metric: str) -> np.ndarray:
        user = self.targets.user[self._part]
        if metric == "auc":
            auc = pd.Series(self.targets.in_full[1][self._part])
            return auc.groupby(user).mean().reindex(range(len(self.targets.users))).to_numpy()
        function: Callable[..., jax.Array]
        if metric == "hlu":
            function, k, ranks = (
                metrics.half_life_utility,
                _HALF_LIFE_DEPTH,
                self.targets.in_full[0],
            )
        else:
            name, length = metric.split("@")
            function, k, ranks = _AT_K[name], int(length), self.targets.ranks
        ranks = ranks[self._part]
        # No list is longer than the catalogue, nor the best list than a user's targets.
        width = min(k, max(len(self.targets.model.items), self._num_relevant.max(initial=0)))
        hits = np.zeros((len(self.targets.users), width), bool)
        hits[user[ranks <= k], ranks[ranks <= k].astype(int) - 1] = True
        values = np.asarray(_compiled(function)(hits, self._num_relevant))
        return values * (width / k) if function is metrics.precision else values


_compiled = functools.cache(jax.jit)
