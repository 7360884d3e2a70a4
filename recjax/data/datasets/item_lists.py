"""The layout in which papers pass on their splits: each line is a user, then that user's items."""

from pathlib import Path

import numpy as np
import pandas as pd

from recjax.errors import RecjaxError


def events(path: Path) -> pd.DataFrame:
    """The columns `user` and `item`, in the file's order."""
    lines = [line.split() for line in path.read_bytes().splitlines() if line.strip()]
    try:
        users = np.repeat([int(line[0]) for line in lines], [len(line) - 1 for line in lines])
        return pd.DataFrame({"user": users, "item": [int(i) for line in lines for i in line[1:]]})
    except ValueError as error:
        raise RecjaxError(f"{path} must hold whole numbers only: {error}.") from error
