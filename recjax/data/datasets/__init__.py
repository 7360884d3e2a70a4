"""Named public data sets, and a synthetic shop. Each public set keeps its own licence."""

import dataclasses
import os
from pathlib import Path

from recjax.data import split
from recjax.data.datasets import amazon, bookcrossing, gowalla, kion, movielens
from recjax.data.datasets.shop import synthetic
from recjax.data.datasets.tfds import from_tfds
from recjax.data.filtering import k_core
from recjax.data.interactions import Interactions, LikeRule
from recjax.errors import unknown_name
from recjax.files import PathLike, cache_folder

__all__ = ["NAMES", "from_tfds", "load", "load_split", "synthetic"]

NAMES = (*movielens.FILES, *amazon.CATEGORIES, "bookcrossing", "gowalla", "kion", "synthetic")


def load(name: str, root: PathLike | None = None) -> Interactions:
    """All events of a named data set, with its features.

    Args:
        name: One of `NAMES`.
        root: The folder that holds a folder for each set. By default `RECJAX_DATA`, else a cache
            in the user's home. Files that are missing there are downloaded if their checksum is
            known; otherwise the error gives their address.
    """
    if name == "synthetic":
        return synthetic()
    folder = _folder(name, root)
    if name in movielens.FILES:
        data = movielens.load(name, folder)
    elif name in amazon.CATEGORIES:
        data = amazon.load(name, folder)
    elif name == "bookcrossing":
        data = bookcrossing.load(folder)
    else:
        data = kion.load(folder) if name == "kion" else gowalla.load(folder)[0]
    return dataclasses.replace(data, name=name)


def load_split(name: str, root: PathLike | None = None, *, seed: int = 0) -> split.Split:
    """`(train, test)` under a set's standard top-N protocol.

    Gowalla has a published split. For the others it is that of Anelli et al. 2022: ratings of 4 or
    more (for Kion and Book-Crossing, their own likes), their 10-core, and a random fifth of each
    user's items held out by `seed`.
    """
    if name == "gowalla":
        data, held_out = gowalla.load(_folder(name, root))
        data = dataclasses.replace(data, name=name)
        return data.take(~held_out), data.take(held_out)
    data = load(name, root)
    if name not in ("bookcrossing", "kion") and data.rating is not None:
        data = dataclasses.replace(data, rule=LikeRule(4.0))
    return split.random(k_core(data.likes(), 10), seed=seed)


def _folder(name: str, root: PathLike | None) -> Path:
    if name not in NAMES:
        raise unknown_name("data set", name, NAMES)
    return Path(root or os.environ.get("RECJAX_DATA") or cache_folder()).expanduser() / name
