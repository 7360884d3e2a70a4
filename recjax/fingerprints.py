"""A digest of the inputs of a long job, so that it resumes only from its own files."""

import hashlib
import re

import jax
import numpy as np
import pandas as pd

from recjax import __version__
from recjax.data.interactions import Interactions


def of(*inputs: object) -> str:
    """For logs, arrays, settings and pytrees of them. The user's own code counts by its name."""
    digest = hashlib.sha256(__version__.encode())
    for part in jax.tree.leaves([_opened(part) for part in inputs]):
        if isinstance(part, pd.DataFrame):
            part = pd.util.hash_pandas_object(part.astype(str)).to_numpy()
        if isinstance(part, np.ndarray):
            digest.update(part.tobytes())
        else:
            digest.update(re.sub(" at 0x[0-9a-fA-F]+", "", repr(part)).encode())
    return digest.hexdigest()


def _opened(part: object) -> object:
    if not isinstance(part, Interactions):
        return part
    ids = [side.ids.to_frame(index=False) for side in (part.users, part.items)]
    columns = [part.user, part.item, part.rating, part.weight, part.time, part.context]
    return [*ids, *columns, part.user_features, part.item_features, part.fields, part.rule]
