"""Films and series watched on MTS Kion, in the layout of its public release."""

from pathlib import Path

from recjax.data.interactions import Interactions
from recjax.data.reading import read
from recjax.errors import RecjaxError

URL = "https://github.com/irsafilo/KION_DATASET"
_LIKE = 15.0


def load(folder: Path) -> Interactions:
    """The rating is the percentage watched. Under 15 is a dislike, as in Ivanova et al. 2025."""
    for place in (folder, folder / "data_original"):
        if (place / "interactions.csv").exists():
            users, items = place / "users.csv", place / "items.csv"
            return read(
                place / "interactions.csv",
                user="user_id",
                item="item_id",
                rating="watched_pct",
                like=_LIKE,
                weight=False,
                time="last_watch_dt",
                user_features=users if users.exists() else None,
                item_features=items if items.exists() else None,
                encoding="utf-8",
            )
    raise RecjaxError(f"kion is not in {folder}. Unpack data_original.zip from {URL} there.")
