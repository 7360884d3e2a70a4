"""A fit that goes on from a fitted model, with new events, users and items."""

import dataclasses
from typing import Any

import jax
import numpy as np

from recjax.data.ids import Vocabulary
from recjax.data.interactions import Interactions
from recjax.data.joining import joined, without
from recjax.data.training_set import TrainingSet
from recjax.errors import RecjaxError
from recjax.models import Model
from recjax.models.sides import ROLES
from recjax.recommender import Recommender
from recjax.serving import newcomers, updates
from recjax.training import Params


class Continuation:
    """What a fit takes over from the model `start`.

    Attributes:
        config: The settings, with the sizes that `start` left to its data.
        data: The events of `start` and the new ones, with features encoded as it reads them.
            Any that are in the validation events are left out.
    """

    def __init__(
        self,
        start: Recommender,
        config: Model,
        events: Interactions,
        validation: Interactions | None,
    ) -> None:
        if not isinstance(start, Recommender):
            raise RecjaxError(f"start takes the result of rj.fit or rj.load, not {start!r}.")
        if type(config) is not type(start.config):
            names = (type(settings).__name__ for settings in (config, start.config))
            raise RecjaxError("{} cannot go on from a fitted {}.".format(*names))
        if not start.log:
            raise RecjaxError("This model was saved without its events, so its fit cannot go on.")
        updates.check_readable(start, events)
        self._start = start = newcomers.met(start, events)
        self.config = config.continued(start.params) if hasattr(config, "continued") else config
        log, known = joined([*start.log, events]), dict(start.content)
        if validation is not None:
            log = without(log, validation)
        if "context" not in known:
            log = dataclasses.replace(log, context=None)
        self._rows = {role: start.ids(role).rows(log.ids(role).ids) for role in ROLES}
        for role, rows in self._rows.items() if known else ():
            known[role] = dataclasses.replace(known[role].take(rows), trained=np.arange(len(rows)))
        self.data = TrainingSet(log, known)

    def warm(self, fresh: Params) -> Params:
        """The model's weights where it has some, and else these."""
        if self._start.history.empty:
            return fresh
        old = self._start.params
        tables = {
            name: self._table(name, table, old.tables[name]) if name in old.tables else table
            for name, table in fresh.tables.items()
        }
        dense = {name: old.dense.get(name, weights) for name, weights in fresh.dense.items()}
        _check_alike(jax.tree.map(np.shape, dense), jax.tree.map(np.shape, fresh.dense))
        return Params(tables, dense)

    def with_described(self, model: Recommender) -> Recommender:
        """The new model, before it has weights, with the ids that have features and no events."""
        for role in ROLES:
            if self._start.reads(role):
                ids, content = self._start.ids(role), self._start.content[role]
                ids, described = model.ids(role), Vocabulary(ids.ids[content.usable])
                model = newcomers.grown(model, role, ids.extended(described)[0])
                matrix = content.take(self._start.ids(role).rows(model.ids(role).ids)).matrix
                content = dataclasses.replace(model.content[role], matrix=matrix)
                trained = content.usable if role == "user" else model.trained
                model = dataclasses.replace(
                    model, content={**model.content, role: content}, trained=trained
                )
        return model

    def _table(self, name: str, fresh: np.ndarray, old: np.ndarray) -> np.ndarray:
        _check_alike(fresh.shape[1:], old.shape[1:])
        if name.endswith(("_features", "_frequency")):
            return old if name.endswith("_features") else fresh
        rows = self._rows["user" if name.startswith("user") else "item"]
        known = (rows >= 0) & (rows < len(old))
        table = np.empty_like(fresh)
        table[known] = old[rows[known]]
        # The new rows start on other axes than the trained ones, so a regression turns them.
        inputs = fresh[known]
        gram = (inputs.T @ inputs).astype(float)
        gram.flat[:: len(gram) + 1] += 1e-2 * np.trace(gram) / len(gram) + 1e-20
        table[~known] = fresh[~known] @ np.linalg.solve(gram, inputs.T @ table[known])
        return table


def _check_alike(new: Any, old: Any) -> None:
    if new != old:
        raise RecjaxError(
            "These settings give weights of other shapes than those of the model to go on from. "
            "Keep its dim and its layers, as dataclasses.replace(model.config, epochs=5) does."
        )
