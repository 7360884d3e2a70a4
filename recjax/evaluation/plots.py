"""The figures of a survey."""

from typing import Any

from matplotlib.figure import Figure

from recjax.evaluation.evaluator import evaluate
from recjax.evaluation.findings import Survey

_TAIL_SHARES = (0.0, 0.2, 0.4, 0.6, 0.8)
_MODEL, _RULE = "#1f6fb2", "#8a8f98"


def gaps(survey: Survey, view: str) -> Figure:
    """Each model's NDCG, with the paired interval of its gap to the best."""
    table = survey.table(view)[::-1]
    figure, panel = _panel(0.9 + 0.27 * len(table))
    values, places = table[survey.metric], range(len(table))
    errors = (table["high"] - table["gap"]).clip(upper=1)
    colours = [_RULE if name in survey.rules else _MODEL for name in table.index]
    panel.barh(places, values, xerr=errors, color=colours, capsize=2)
    panel.axvline(values.max(), color="black", linewidth=0.6, linestyle=":")
    panel.set_yticks(places, table.index, parse_math=False)
    panel.set(xlabel=survey.metric, xlim=(0, None))
    return figure


def learning(survey: Survey) -> Figure:
    """NDCG on a sample of the test users against the seconds of each fit."""
    figure, panel = _panel(3.6)
    for name, run in survey.runs.items():
        if run.has_curve:
            curve = run.model.history.dropna(subset="ndcg")
            label = name.replace("$", r"\$").lstrip("_")
            panel.plot(curve["seconds"], curve["ndcg"], "o-", markersize=3, label=label)
    panel.set(xscale="log", xlabel="seconds, compilation included", ylabel=survey.metric)
    panel.xaxis.set_major_formatter("{x:g}")
    panel.xaxis.set_minor_formatter("")
    figure.legend(loc="outside right upper", frameon=False)
    return figure


def tail_trade(survey: Survey) -> Figure:
    """The winner's NDCG against the share of its lists that `tail_share` gives to the tail."""
    view, (figure, panel) = next(iter(survey.views)), _panel(3.2)
    run, points = survey.runs[survey.winner()], []
    exclude_seen = run.reports[view].targets.exclude_seen
    for share in _TAIL_SHARES:
        report = evaluate(
            run.model, survey.parts.test, survey.k, exclude_seen=exclude_seen, tail_share=share
        )
        report = report.slice("new") if exclude_seen else report
        points.append((report[f"tail_share@{survey.k}"], report[survey.metric]))
        panel.annotate(f"{share:g}", points[-1], (4, 5), textcoords="offset points")
    panel.plot(*zip(*points, strict=True), "o-", color=_MODEL)
    panel.margins(0.12)
    panel.set(xlabel="share of the lists from the tail", ylabel=survey.metric, ylim=(0, None))
    return figure


def _panel(height: float) -> tuple[Figure, Any]:
    figure = Figure((7.5, height), layout="constrained")
    panel = figure.subplots()
    panel.spines[["top", "right"]].set_visible(False)
    return figure, panel
