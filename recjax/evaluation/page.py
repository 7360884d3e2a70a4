"""A survey as one HTML page. It runs no script and loads nothing, and all text is escaped."""

import base64
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
import matplotlib.figure
import numpy as np
import pandas as pd

from recjax import __version__
from recjax.data import columns
from recjax.data.ids import Vocabulary
from recjax.data.interactions import Interactions
from recjax.evaluation import plots
from recjax.evaluation.findings import Survey

_USERS = 3
_HISTORY = 6
_LONGEST_LIST = 20


def render(survey: Survey, reading: Sequence[str]) -> str:
    template = Path(__file__).with_name("page.html").read_text(encoding="utf-8")
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    environment.filters["image"] = _image
    return environment.from_string(template).render(
        survey=survey,
        reading=reading,
        plots=plots,
        examples={view: _examples(survey, view) for view in survey.views},
        summary=[line.strip() for line in repr(survey.data).splitlines()],
        version=__version__,
    )


def _image(figure: matplotlib.figure.Figure) -> str:
    content = io.BytesIO()
    figure.savefig(content, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(content.getvalue()).decode()


def _examples(survey: Survey, view: str) -> list[dict[str, Any]]:
    """For a few random test users whom the winner knows: their last likes, and its list."""
    run, (train, test, _) = survey.runs[survey.winner(view)], survey.parts
    model, exclude_seen = run.model, run.reports[view].targets.exclude_seen
    users = run.reports[view].by_user(survey.metric).index
    rows = model.users.rows(users)
    users = np.random.default_rng(0).permutation(users[(rows >= 0) & model.trained[rows]])[:_USERS]
    titles, found = _titles(survey.data), []
    for user in users:
        listed = model.recommend([user], min(survey.k, _LONGEST_LIST), exclude_seen=exclude_seen)[
            "item"
        ]
        hits = Vocabulary(_likes(test, user)).rows(listed) >= 0
        found.append(
            {
                "user": user,
                "history": _titled(_likes(train, user)[:_HISTORY], titles),
                "list": list(zip(_titled(listed, titles), hits, strict=True)),
            }
        )
    return found


def _likes(data: Interactions, user: Any) -> pd.Index:
    """A user's distinct liked items, latest first."""
    own = data.take((data.user == data.users.rows([user])[0]) & data.liked())
    own = own if own.weight is None else own.take(own.weight > 0)
    order = slice(None) if own.time is None else np.argsort(own.time, kind="stable")
    return own.items.ids[own.item[order][::-1]].unique()


def _titles(data: Interactions) -> pd.Series:
    features = data.item_features
    for name in features if features is not None else ():
        if columns.plain(name) in columns.USUAL_NAMES["title"] - {"description"} | {"name"}:
            return features[name].dropna()  # type: ignore[index]
    return pd.Series(dtype=object) if data.titles is None else data.titles


def _titled(items: Any, titles: pd.Series) -> list[tuple[Any, str]]:
    rows = Vocabulary(titles.index).rows(items)
    return [
        (item, str(titles.iloc[row])[:120] if row >= 0 else "")
        for item, row in zip(items, rows, strict=True)
    ]
