"""Metrics of one model on one test set."""

import functools
from collections.abc import Callable, Iterator, Mapping

import jax
import numpy as np
import pandas as pd
import scipy.special

from recjax import long_tail, metrics
from recjax.errors import unknown_name
from recjax.evaluation import rating_errors
from recjax.evaluation.targets import Targets

_AT_K = {
    "hr": metrics.hit_rate,
    "recall": metrics.recall,
    "precision": metrics.precision,
    "ndcg": metrics.ndcg,
    "map": metrics.average_precision,
    "mrr": metrics.reciprocal_rank,
}
OF_LISTS = ("coverage", "gini", "popularity", "tail_share")
"""The metrics that describe all lists together, whatever the targets."""
_DISLIKED = ("hr_disliked", "ndcg_disliked", "recall_disliked")
_DELTAS = ("delta_hr", "delta_ndcg")
_HALF_LIFE_DEPTH = 100  # a hit further down adds less than float32 can hold
_NOTES = {
    "not_liked": "test pairs are dislikes or returns, and never hits",
    "cold_users": "users are unknown or have no likes to go by, and got the most popular items",
    "unknown_items": "targets are unreachable, and count as misses: items unknown to the model",
    "masked_repeats": "targets are unreachable, and count as misses: repeats of seen items "
    "(exclude_seen=False allows them)",
    "filtered": "targets are unreachable, and count as misses: ruled out by allow or deny",
    "feature_users": "users have no likes to go by, and were served by their features",
    "feature_items": "targets are items with no training events, ranked by their features",
}


def half_width(variance_of_mean: float, count: int) -> float:
    """Half of a 95% t-interval around a mean of `count` values."""
    if count < 2:
        return np.inf
    return float(scipy.special.stdtrit(count - 1, 0.975) * np.sqrt(variance_of_mean))


class Report(Mapping[str, float]):
    """Means over users, by name: `report["ndcg@10"]`. Over no users, a metric is 0 and AUC 0.5.

    `auc` and `hlu` need every target's full rank, which is computed when one is first asked for.
    The `_disliked` and `delta_` metrics exist if the test data has dislikes; `rmse` and `mae`,
    which are means over events, if it has ratings and the model predicts them.
    """

    def __init__(
        self, targets: Targets, ks: tuple[int, ...], name: str, part: np.ndarray | None = None
    ) -> None:
        self.targets, self.ks, self.name = targets, ks, name
        self._part = np.ones(len(targets.query), bool) if part is None else part
        self._likes, self._dislikes = self._part & targets.liked, self._part & ~targets.liked
        rated = () if targets.liked.all() else (*_DISLIKED, *_DELTAS)
        self._names = [f"{metric}@{k}" for k in ks for metric in (*_AT_K, *OF_LISTS, *rated)]
        self._names += rating_errors.NAMES if targets.errors else ()
        self._values: dict[str, pd.Series] = {}

    def __iter__(self) -> Iterator[str]:
        return iter([*self._names, "auc", "hlu"])

    def __len__(self) -> int:
        return len(list(iter(self)))

    def __contains__(self, metric: object) -> bool:
        return metric in list(self)

    def __getitem__(self, metric: str) -> float:
        if metric not in self:
            raise KeyError(str(unknown_name("metric", metric, self)))
        if metric.startswith(OF_LISTS):
            return self._of_lists(*metric.split("@"))
        values = self.contributions(metric)
        return float(values.mean()) if len(values) else 0.5 if metric == "auc" else 0.0

    @property
    def counts(self) -> dict[str, int]:
        """How many users and targets the whole test set has, and how many of them are special."""
        return self.targets.counts

    @property
    def imbalance(self) -> float:
        """The training likes of the most liked item over those of the least liked that has any."""
        return float(long_tail.imbalance_factor(self.targets.model.popularity))

    @property
    def user_metrics(self) -> list[str]:
        """The metrics that each user has a value of: none of lists, deltas or rating errors."""
        pooled = (*OF_LISTS, "delta_", *rating_errors.NAMES)
        return [metric for metric in self if not metric.startswith(pooled)]

    @property
    def per_user(self) -> pd.DataFrame:
        """Every metric for every user, indexed by raw id; NaN without a target of its kind."""
        table = pd.concat({metric: self.by_user(metric) for metric in self.user_metrics}, axis=1)
        return table.reindex(self.targets.users.rename("user")).dropna(how="all")

    def by_user(self, metric: str) -> pd.Series:
        """One metric for each user who has a target of its kind; for AUC, a reachable one."""
        if metric not in self.user_metrics:
            raise unknown_name("per-user metric", metric, self.user_metrics)
        if metric not in self._values:
            by_query = pd.Series(self._compute(metric), dtype=float)
            values = by_query.groupby(self.targets.owner).mean()
            self._values[metric] = values.set_axis(self.targets.users.rename("user")).dropna()
        return self._values[metric].copy()

    def contributions(self, metric: str) -> pd.Series:
        """A number for each user, whose mean and standard error are those of the metric.

        For a delta, whose two means are over different users, and for a rating error, it is each
        user's influence on it.
        """
        if metric in rating_errors.NAMES and self.targets.errors:
            values = self.targets.errors.contributions(metric, self._part)
            return values.set_axis(self.targets.users[values.index].rename("user"))
        if not metric.startswith("delta_") or metric not in self:
            return self.by_user(metric)
        name = metric.removeprefix("delta_")
        sides = [self.by_user(name), self.by_user(name.replace("@", "_disliked@"))]
        both = pd.concat(sides, axis=1)
        means = both.mean().fillna(0)
        terms = ((both - means) * (len(both) / both.count())).fillna(0) + means
        return terms[0] - terms[1]

    def interval(self, metric: str) -> tuple[float, float]:
        """The 95% interval of a metric's mean, from its spread over users."""
        values = self.contributions(metric)
        half = half_width(values.var() / max(len(values), 1), len(values))
        least = -1.0 if metric.startswith("delta_") else 0.0
        most = np.inf if metric in rating_errors.NAMES else 1.0
        return max(self[metric] - half, least), min(self[metric] + half, most)

    def slice(self, name: str) -> "Report":
        """The same lists judged against a part of the targets.

        `head` is the most liked of the items with training events, `tail` the rest. `cold`
        has an item without training events or a user without likes to go by, `warm` neither.
        `repeat` is in the user's history, `new` is not.
        """
        if name not in self.targets.slices:
            raise unknown_name("slice", name, self.targets.slices)
        part = self._part & self.targets.slices[name]
        return Report(self.targets, self.ks, f"{self.name}, {name}", part)

    def to_pandas(self) -> pd.DataFrame:
        """A row for each metric: its value, its interval, and its value in each proper slice."""
        intervals = {
            metric: self.interval(metric) for metric in self if not metric.startswith(OF_LISTS)
        }
        table = pd.DataFrame({"value": dict(self)})
        table = table.join(pd.DataFrame(intervals, ["low", "high"]).T)
        for name, mask in self.targets.slices.items():
            if 0 < (self._likes & mask).sum() < self._likes.sum():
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
        sizes = f"{self.targets.num_users(self._likes):,} users, {self._likes.sum():,} targets"
        sizes += f", imbalance factor {self.imbalance:,.0f}"
        table = self.to_pandas().to_string(float_format="{:.4f}".format, na_rep="")
        return "\n".join([f"{model} on {self.name}: {sizes}", table, *self.notes()])

    def _of_lists(self, name: str, k: str) -> float:
        lists = self.targets.lists[self._num_relevant(self._likes) > 0, : int(k)]
        popularity = self.targets.model.popularity
        exposure = np.bincount(lists[lists >= 0], minlength=len(popularity))
        if name == "coverage":
            return np.count_nonzero(exposure) / len(exposure)
        if name == "gini":
            return float(long_tail.gini(exposure))
        values = popularity if name == "popularity" else ~self.targets.is_head
        return float(exposure @ values / max(exposure.sum(), 1))

    def _num_relevant(self, chosen: np.ndarray) -> np.ndarray:
        return np.bincount(self.targets.query[chosen], minlength=len(self.targets.owner))

    def _compute(self, metric: str) -> np.ndarray:
        """The metric of each query; NaN for one that has no target of its kind."""
        chosen = self._dislikes if "_disliked" in metric else self._likes
        query, num_relevant = self.targets.query[chosen], self._num_relevant(chosen)
        if metric == "auc":
            auc = pd.Series(self.targets.in_full[1][chosen])
            return auc.groupby(query).mean().reindex(range(len(num_relevant))).to_numpy()
        function: Callable[..., jax.Array]
        if metric == "hlu":
            function, k = metrics.half_life_utility, _HALF_LIFE_DEPTH
            ranks = self.targets.in_full[0][chosen]
        else:
            name, length = metric.replace("_disliked", "").split("@")
            function, k, ranks = _AT_K[name], int(length), self.targets.ranks[chosen]
        # No list is longer than the catalogue, nor the best list than a user's targets.
        width = min(k, max(len(self.targets.model.items), num_relevant.max(initial=0)))
        hits = np.zeros((len(num_relevant), width), bool)
        hits[query[ranks <= k], ranks[ranks <= k].astype(int) - 1] = True
        values = np.asarray(_compiled(function)(hits, num_relevant))
        values = values * (width / k) if function is metrics.precision else values
        return np.where(num_relevant > 0, values, np.nan)


_compiled = functools.cache(jax.jit)
