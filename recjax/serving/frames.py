"""Results as data frames."""

from typing import Any

import numpy as np
import pandas as pd
from pandas.api.internals import create_dataframe_from_blocks


def frame(names: pd.Index, *columns: Any) -> pd.DataFrame:
    """A frame without the constructor's type inference, which takes as long as ranking one user."""
    blocks = [
        (column[None] if isinstance(column, np.ndarray) else column, np.array([place]))
        for place, column in enumerate(columns)
    ]
    index = pd.RangeIndex.from_range(range(len(columns[0])))
    return create_dataframe_from_blocks(blocks, index, names.view())
