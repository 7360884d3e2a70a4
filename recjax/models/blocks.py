"""Running a tower over any number of users or items, with two programs."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from recjax.data.features.content import Content

_BLOCK = 4096
_FEW = 16


def full_precision() -> Any:
    """A context in which products are exact. A CPU's are anyway, and slower if asked to be."""
    return jax.default_matmul_precision("default" if jax.default_backend() == "cpu" else "highest")


def over_content(
    run: Callable[..., Any], content: Content, features: np.ndarray | None, *tables: np.ndarray
) -> list[np.ndarray]:
    """The results of `run` for each row of `content`.

    Args:
        run: Takes a block of the features' embeddings, or `None`, and of each table's rows.
        content: The users or items.
        features: The features' vectors, if there are any.
        tables: Arrays with a row for each trained id. Any other id gets zeros.
    """
    size, parts = _FEW if len(content) <= _FEW else _BLOCK, []
    for start in range(0, max(len(content), 1), size):
        rows = np.arange(start, start + size)
        block = content.take(np.where(rows < len(content), rows, -1))
        known = (block.trained >= 0)[:, None]
        summed = None if features is None else block.matrix @ features
        parts.append(run(summed, *(table[block.trained] * known for table in tables)))
    return [np.concatenate(results)[: len(content)] for results in zip(*parts, strict=True)]
