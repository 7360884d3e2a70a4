"""What a survey of models found, as tables and sentences."""

import dataclasses
import functools
import shlex
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from recjax import files
from recjax.data.interactions import Interactions
from recjax.evaluation.comparison import Comparison, by_seed, compare, paired_gap
from recjax.evaluation.holdout import Holdout
from recjax.evaluation.report import Report
from recjax.models import settings
from recjax.recommender import Recommender

NEW, ALLOWED = "new items", "repeats allowed"


class Run(NamedTuple):
    """One model of a survey.

    Attributes:
        model: As fitted on the training part.
        reports: Its report in each view.
        seconds: The time of its fit, compilation included.
        overhead: The time that it took beyond its share, scoring included.
    """

    model: Recommender
    reports: dict[str, Report]
    seconds: float
    overhead: float

    @property
    def has_curve(self) -> bool:
        return "ndcg" in self.model.history

    @property
    def shortened(self) -> str | None:
        """How many of its epochs the time limit allowed, if not all."""
        if "planned" in (history := self.model.history):
            done, planned = history[["epoch", "planned"]].iloc[-1]
            return f"{done:.3g} of {planned:.0f} epochs" if done < planned else None
        return None


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Survey:
    """The result of `rj.survey`. Print it for the tables and verdicts, or `save` the whole report.

    A view is one way to judge the lists: `"new items"` leaves a user's own items out of the lists
    and of the targets, and `"repeats allowed"` keeps them in both.

    Attributes:
        data: All events.
        parts: The split.
        runs: The models that were fitted, by name.
        left_out: Why each other model was not.
        rules: The names of the baselines that need no learning.
        samples: Sentences on any samples that the time limit called for.
        k: The length of the lists.
    """

    data: Interactions
    parts: Holdout
    runs: dict[str, Run]
    left_out: dict[str, str]
    rules: tuple[str, ...]
    samples: tuple[str, ...]
    k: int

    @property
    def metric(self) -> str:
        return f"ndcg@{self.k}"

    @functools.cached_property
    def views(self) -> dict[str, Comparison]:
        """The comparison of all models in each view."""
        names = next(iter(self.runs.values())).reports
        return {view: compare(self.reports(view)) for view in names}

    def reports(self, view: str) -> dict[str, Report]:
        """Each model's report in a view. Among new items, buying again is no rule of its own."""
        runs = self.runs.items()
        return {name: run.reports[view] for name, run in runs if (name, view) != ("buyagain", NEW)}

    def winner(self, view: str | None = None) -> str:
        """The name with the highest NDCG in a view, by default the first."""
        return self.views[view or next(iter(self.views))].table.index[0]

    def verdicts(self, view: str) -> list[str]:
        """Who wins or that the test cannot tell, then the best model against each rule."""
        comparison, reports = self.views[view], self.reports(view)
        lines = [comparison.verdict]
        for best in [name for name in comparison.table.index if name not in self.rules][:1]:
            for rule in (rule for rule in self.rules if rule in reports):
                gap, low, high = paired_gap(
                    *(by_seed([reports[n]], self.metric) for n in (best, rule))
                )
                verb = "beats" if low > 0 else "loses to" if high < 0 else "cannot be told from"
                lines.append(f"{best} {verb} {rule}: {gap:+.4f}, from {low:+.4f} to {high:+.4f}.")
        return lines

    def table(self, view: str) -> pd.DataFrame:
        """The main metrics of a view, each model's gap to the best, and its seconds."""
        shown = [f"{name}@{self.k}" for name in ("ndcg", "hr", "recall", "coverage")]
        table = self.views[view].table[[*shown, "gap", "low", "high"]]
        return table.assign(seconds=[self.runs[name].seconds for name in table.index])

    def slices(self, view: str) -> pd.DataFrame:
        """NDCG on each part of a view's targets that has some, and the hit rates by rating."""
        reports, rows = self.reports(view), {}
        for name in self.views[view].table.index:
            parts = {part: reports[name].slice(part) for part in reports[name].targets.slices}
            values = {part: report.by_user(self.metric).mean() for part, report in parts.items()}
            rows[name] = {
                part: value for part, value in values.items() if view != NEW or part != "new"
            }
            if f"hr_disliked@{self.k}" in reports[name]:
                rows[name]["likes hit"] = reports[name][f"hr@{self.k}"]
                rows[name]["dislikes hit"] = reports[name][f"hr_disliked@{self.k}"]
        return pd.DataFrame(rows).T.dropna(axis=1, how="all")

    def profile(self) -> list[str]:
        """Sentences on the log's shape."""
        data = self.data
        users, items = np.bincount(data.user), np.sort(np.bincount(data.item))[::-1]
        head = items[: max(len(items) // 5, 1)].sum() / len(data)
        lines = [
            f"The median user has {np.median(users):,.0f} events, "
            f"and {np.mean(users == 1):.0%} have one.",
            f"The median item has {np.median(items):,.0f}, "
            f"and the top fifth of the items {head:.0%} of all.",
        ]
        if data.clock == "dates" and data.time is not None:
            first, last = (time.astype("M8[D]") for time in (data.time.min(), data.time.max()))
            lines.append(f"The events run from {first} to {last}.")
        return lines

    def notes(self) -> list[str]:
        """Sentences on the split, and on whatever the time limit changed."""
        train, test, description = self.parts
        report = list(next(iter(self.runs.values())).reports.values())[-1]
        return [
            f"{self.data.name}: trained on {len(train):,} events, "
            f"tested on {len(test):,} ({description}).",
            *self.samples,
            *(note for note in report.notes() if "exclude_seen" not in note),
            *(
                f"{name} had time for {run.shortened}."
                for name, run in self.runs.items()
                if run.shortened
            ),
        ]

    def commands(self, view: str, reading: Sequence[str] = ("--data=FILE",)) -> list[str]:
        """The shell lines that fit a view's winner on all events and write everyone's lists."""
        model = settings.as_flags(self.runs[self.winner(view)].model.config)
        lists = [
            "--model_file=model.recjax",
            f"--k={self.k}",
            *["--noexclude_seen"] * (view != NEW),
        ]
        return [
            shlex.join(["recjax", "fit", *reading, *model, "--out=model.recjax"]),
            shlex.join(["recjax", "recommend", *lists, "--out=recommendations.csv"]),
        ]

    def save(self, path: files.PathLike, reading: Sequence[str] = ("--data=FILE",)) -> None:
        """Writes the report as one self-contained HTML page. It shows a few users' histories.

        Args:
            path: The file.
            reading: The flags that read the data, for the page's `recjax fit` line.
        """
        from recjax.evaluation import page  # Matplotlib is slow to import

        text = page.render(self, reading)
        with files.atomic(path) as scratch:
            scratch.write_text(text, encoding="utf-8", errors="replace")

    def __repr__(self) -> str:
        lines = self.notes()
        for view in self.views:
            table = self.table(view).to_string(
                float_format="{:.4f}".format, formatters={"seconds": "{:.1f}".format}
            )
            lines += ["", f"{view.capitalize()}:", table, *self.verdicts(view)]
        return "\n".join(lines)
