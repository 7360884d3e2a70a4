"""Gowalla check-ins (Cho et al. 2011) as split by He et al. 2020. The events have no order."""

from pathlib import Path

import numpy as np
import pandas as pd

from recjax.data.datasets import download, item_lists
from recjax.data.interactions import Interactions
from recjax.data.reading import read

URL = "https://raw.githubusercontent.com/gusye1234/LightGCN-PyTorch/master/data/gowalla"
CHECKSUMS = {
    "train.txt": "0f086326b28a56c2e6dcb81d86ee72d4ccb7eed3a8d26788392356d8f51111cc",
    "test.txt": "099a2a73924e4b754dc6efd730d764f492321b53c38eb93298850c83acf57be3",
}


def load(folder: Path) -> tuple[Interactions, np.ndarray]:
    """All events, and which of them the published split holds out."""
    for file, sha256 in CHECKSUMS.items():
        if not (folder / file).exists():
            download.fetch(f"{URL}/{file}", sha256, folder / file)
    train, test = (item_lists.events(folder / file) for file in CHECKSUMS)
    return read(pd.concat([train, test])), np.arange(len(train) + len(test)) >= len(train)
