"""Book-Crossing (Ziegler et al. 2005). Rating 0 is an event without a rating."""

import csv
import io
from pathlib import Path
from typing import Any

import pandas as pd

from recjax.data.interactions import Interactions
from recjax.data.reading import read
from recjax.errors import RecjaxError

_BOOK_COLUMNS = ["ISBN", "Book-Title", "Book-Author", "Year-Of-Publication", "Publisher"]
_TYPES = {"Book-Title": "text", "Book-Author": "category", "Publisher": "category"}


def load(folder: Path) -> Interactions:
    """The ratings, with whichever features are there. A book without features keeps its events."""
    ratings, users = folder / "BX-Book-Ratings.csv", folder / "BX-Users.csv"
    if not ratings.exists():
        raise RecjaxError(f"bookcrossing is not in {folder}. Put its {ratings.name} there.")
    features: dict[str, Any] = {}
    if users.exists():
        features["user_features"] = _table(users, ["User-ID", "Location", "Age"])
    if books := [*folder.glob("BX-Books.csv"), *folder.glob("*items_info.dat")]:
        table = _table(books[0], _BOOK_COLUMNS).drop_duplicates("ISBN")
        year = table["Year-Of-Publication"]
        table["Year-Of-Publication"] = year.mask(year == "0")
        features |= {"item_features": table, "feature_types": _TYPES}
    return read(_table(ratings, ["User-ID", "ISBN", "Book-Rating"]), unrated=0, **features)


def _table(path: Path, names: list[str]) -> pd.DataFrame:
    dialect: dict[str, Any] = {"sep": ";", "escapechar": "\\"}
    if path.suffix == ".dat":
        dialect = {"sep": "\t", "quoting": csv.QUOTE_NONE, "index_col": False}
    try:
        # Copies that turned each semicolon into a tab broke the entity for an ampersand with it.
        text = path.read_text("latin-1").replace("&amp;", "&").replace("&amp\t", "&")
        table = pd.read_csv(io.StringIO(text), usecols=names, dtype=str, na_filter=False, **dialect)
        return table.astype({"User-ID": "int64"} if "User-ID" in names else {})
    except (OSError, ValueError) as error:
        raise RecjaxError(f"Cannot read {path}: {error}") from error
