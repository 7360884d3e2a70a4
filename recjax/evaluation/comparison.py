"""`rj.compare`: reports side by side, with paired intervals."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from recjax.errors import RecjaxError
from recjax.evaluation import rating_errors
from recjax.evaluation.report import OF_LISTS, Report, half_width

Reports = Report | Sequence[Report]
_APART = (f"^({'|'.join(OF_LISTS)})@|^(head|tail) ", "_disliked@|^delta_")


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """Models on one test set.

    Attributes:
        table: A row for each model, best first: its metrics, `metric` on the head and on the tail,
            then `gap`, its difference from the best in `metric`, with that difference's paired 95%
            interval from `low` to `high`.
        metric: What the models are ordered by.
    """

    table: pd.DataFrame
    metric: str

    @property
    def verdict(self) -> str:
        """Who wins, or which models this test cannot tell apart."""
        best, others = self.table.index[0], self.table.iloc[1:]
        close = others.index[(others["high"] >= 0) & (others["low"] <= 0)]
        if len(close):
            return (
                f"This test cannot tell {best} from {', '.join(map(str, close))} in {self.metric}."
            )
        extreme = "lowest" if lower_wins(self.metric) else "highest"
        return f"{best} has the {extreme} {self.metric}" + (
            ", beyond the paired 95% intervals." if len(others) else "; it is the only model."
        )

    def __repr__(self) -> str:
        apart = [self.table.filter(regex=names) for names in _APART]
        main = self.table.drop(columns=[name for table in apart for name in table])
        tables = [main, *(table for table in apart if not table.empty)]
        return "\n".join(
            [*(t.to_string(float_format="{:.4f}".format) for t in tables), self.verdict]
        )


def compare(
    reports: Mapping[str, Reports] | Sequence[Report], metric: str | None = None
) -> Comparison:
    """Sets models side by side. Reports of different test sets are refused.

    Args:
        reports: For each model's name, its report, or one for each seed. In a plain list, reports
            are named after their models, and those with equal settings count as seeds.
        metric: What to order by; by default NDCG at the shortest length evaluated. For the
            `_disliked` metrics and the rating errors, the lowest is best.
    """
    runs = _runs(reports)
    first = next(iter(runs.values()))[0]
    for name, seeds in runs.items():
        if any(_protocol(report) != _protocol(first) for report in seeds):
            raise RecjaxError(
                f"{name} and {next(iter(runs))} were evaluated on different test sets (or with a "
                "different k, like threshold, exclude_seen, rolling, context or filter), so they "
                "cannot be compared."
            )
    metric = metric or f"ndcg@{first.ks[0]}"
    values = {name: by_seed(seeds, metric) for name, seeds in runs.items()}
    shown = [name for name in first if "@" in name or name in (metric, *rating_errors.NAMES)]
    shown = [name for name in shown if all(name in r for seeds in runs.values() for r in seeds)]
    means = {
        name: {m: np.mean([r[m] for r in seeds]) for m in shown} for name, seeds in runs.items()
    }
    for (name, seeds), part in itertools.product(runs.items(), ("head", "tail")):
        means[name][f"{part} {metric}"] = np.mean([r.slice(part)[metric] for r in seeds])
    table = pd.DataFrame(means).T.sort_values(metric, ascending=lower_wins(metric), kind="stable")
    best = values[table.index[0]]
    gaps = [paired_gap(values[name], best) for name in table.index]
    return Comparison(table.join(pd.DataFrame(gaps, table.index, ["gap", "low", "high"])), metric)


def lower_wins(metric: str) -> bool:
    return "_disliked@" in metric or metric in rating_errors.NAMES


def _runs(reports: Mapping[str, Reports] | Sequence[Report]) -> dict[str, list[Report]]:
    if isinstance(reports, Mapping) and reports and not isinstance(reports, Report):
        return {name: _listed(seeds) for name, seeds in reports.items()}
    listed = _listed(reports)
    configs = [report.targets.model.config for report in listed]
    kinds = [type(config).__name__ for config in configs]
    one_of_a_kind = len(set(kinds)) == len(set(map(repr, configs)))
    runs: dict[str, list[Report]] = {}
    for report, config, kind in zip(listed, configs, kinds, strict=True):
        runs.setdefault(kind if one_of_a_kind else repr(config), []).append(report)
    return runs


def _listed(reports: object) -> list[Report]:
    listed: list[Any] = list(reports) if isinstance(reports, list | tuple) else [reports]
    if not listed or not all(isinstance(report, Report) for report in listed):
        raise RecjaxError('compare takes results of rj.evaluate, such as {"bpr": report, ...}.')
    return listed


def _protocol(report: Report) -> tuple[object, ...]:
    targets = report.targets
    options = (report.ks, targets.exclude_seen, targets.rolling, targets.filters)
    return report.fingerprint(), len(targets.owner), *options


def by_seed(seeds: list[Report], metric: str) -> pd.DataFrame:
    """Users x seeds. Ids are matched as text, since two models may type them differently."""
    return pd.concat([report.contributions(metric).rename(str) for report in seeds], axis=1)


def paired_gap(model: pd.DataFrame, best: pd.DataFrame) -> tuple[float, float, float]:
    """The mean difference of two users x seeds tables, and its 95% interval from both spreads."""
    if model is best:
        return 0.0, 0.0, 0.0
    differences = (model.mean(axis=1) - best.mean(axis=1)).dropna()
    if differences.empty:
        return 0.0, -np.inf, np.inf
    variance = differences.var() / len(differences)
    variance += sum(
        side.mean().var() / side.shape[1] for side in (model, best) if side.shape[1] > 1
    )
    gap, half = differences.mean(), half_width(variance, len(differences))
    return gap, gap - half, gap + half
