"""The 5-core Amazon reviews of 2014 (McAuley et al. 2015), as published or as bare sequences."""

import json
from pathlib import Path

import pandas as pd

from recjax.data.datasets import item_lists
from recjax.data.interactions import Interactions
from recjax.data.reading import read
from recjax.errors import RecjaxError

URL = "https://snap.stanford.edu/data/amazon/productGraph/categoryFiles"
CATEGORIES = {"amazon-beauty": "Beauty", "amazon-toys": "Toys_and_Games"}


def load(name: str, folder: Path) -> Interactions:
    """The reviews with ratings and times, or failing those the sequences of Zhou et al. 2020."""
    category = CATEGORIES[name]
    reviews, sequences = folder / f"reviews_{category}_5.json.gz", folder / f"{category}.txt"
    for path in (reviews, reviews.with_suffix("")):
        if path.exists():
            return read(
                path, user="reviewerID", item="asin", rating="overall", time="unixReviewTime"
            )
    if not sequences.exists():
        raise RecjaxError(f"{name} is not in {folder}. Put {URL}/{reviews.name} there.")
    attributes = folder / f"{category}_item2attributes.json"
    features = _attributes(attributes) if attributes.exists() else None
    return read(item_lists.events(sequences), time="row", item_features=features)


def _attributes(path: Path) -> pd.DataFrame:
    try:
        listed = json.loads(path.read_bytes())
        joined = ["|".join(map(str, numbers)) for numbers in listed.values()]
    except (ValueError, AttributeError, TypeError) as error:
        raise RecjaxError(f"{path} must map each item to a list of attributes: {error}.") from error
    return pd.DataFrame({"item": list(listed), "attributes": joined})
