"""The MovieLens data sets (GroupLens; Harper and Konstan 2015) in their published layouts."""

import dataclasses
import itertools
import tempfile
import zipfile
from pathlib import Path

from recjax import files
from recjax.data import sources
from recjax.data.datasets import download
from recjax.data.interactions import Interactions
from recjax.data.reading import read
from recjax.errors import RecjaxError

_RATINGS = ["user", "item", "rating", "time"]
_GENRES_100K = (
    "unknown Action Adventure Animation Children's Comedy Crime Documentary Drama Fantasy "
    "Film-Noir Horror Musical Mystery Romance Sci-Fi Thriller War Western"
)
FILES = {
    "ml-100k": ("u.data", "u.item", "u.user"),
    "ml-1m": ("ratings.dat", "movies.dat", "users.dat"),
    "ml-latest-small": ("ratings.csv", "movies.csv"),
    "ml-20m": ("ratings.csv", "movies.csv"),
}


def published(name: str) -> tuple[str, str]:
    """The address of a set's archive, and the SHA-256 checksum that TFDS lists for it."""
    import tensorflow_datasets as tfds  # slow to import, and needed only for a download

    url = f"https://files.grouplens.org/datasets/movielens/{name}.zip"
    return url, tfds.download.checksums.get_all_url_infos()[url].checksum


def load(name: str, folder: Path) -> Interactions:
    """Reads a set with its features from `folder`, downloading it first if it is not there."""
    paths = [folder / file for file in FILES[name]]
    if not all(path.exists() for path in paths):
        _download(name, paths)
    if name == "ml-100k":
        return read(
            _table(paths[0], "\t", _RATINGS),
            item_features=_movies_100k(paths[1]),
            user_features=_table(paths[2], "|", ["user", "age", "gender", "occupation", "zip"]),
        )
    if name == "ml-1m":
        return read(
            _table(paths[0], "::", _RATINGS),
            item_features=_table(paths[1], "::", ["item", "title", "genres"]),
            user_features=_table(paths[2], "::", ["user", "gender", "age", "occupation", "zip"]),
        )
    return read(paths[0], item_features=paths[1], encoding="utf-8")


def _download(name: str, paths: list[Path]) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        archive_path = Path(scratch, f"{name}.zip")
        download.fetch(*published(name), archive_path)
        with zipfile.ZipFile(archive_path) as archive:
            for path in paths:
                if not path.exists():
                    with files.atomic(path, make_folder=True) as target:
                        target.write_bytes(archive.read(f"{name}/{path.name}"))


def _table(path: Path, separator: str, names: list[str]) -> sources.Table:
    table = sources.load(path, separator=separator, encoding="latin-1")
    if table.frame.shape[1] != len(names):
        raise RecjaxError(f"{path} has {table.frame.shape[1]} columns, not {len(names)}.")
    return dataclasses.replace(table, frame=table.frame.set_axis(names, axis=1), has_header=True)


def _movies_100k(path: Path) -> sources.Table:
    """The films, with their genre flags joined as the later sets have them."""
    genres = _GENRES_100K.split()
    table = _table(path, "|", ["item", "title", "released", "video", "url", *genres])
    flags = (table.frame[genres] == "1").to_numpy(bool)
    frame = table.frame[["item", "title", "released"]].assign(
        genres=["|".join(itertools.compress(genres, row)) for row in flags]
    )
    return dataclasses.replace(table, frame=frame)
