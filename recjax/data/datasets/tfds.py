"""Data sets that TensorFlow Datasets has prepared."""

import dataclasses
import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from recjax import files
from recjax.data import sources
from recjax.data.interactions import Interactions
from recjax.data.reading import read
from recjax.errors import RecjaxError

_MOVIELENS = {"user": "user_id", "item": "movie_id", "rating": "user_rating", "time": "timestamp"}
_MOVIELENS_FEATURES = {
    "item": ("movie_id", "movie_title", "movie_genres"),
    "user": (
        "user_id",
        "user_gender",
        "bucketized_user_age",
        "user_occupation_label",
        "user_zip_code",
    ),
}
_BATCH = 2**16


def from_tfds(
    name: Any, split: str = "train", *, data_dir: files.PathLike | None = None, **options: Any
) -> Interactions:
    """Reads a prepared TFDS data set. Its columns are cached, so a second call is fast.

    Array records need no TensorFlow; TFRecord files do.

    Args:
        name: Such as `"movielens/100k-ratings"`, the folder of a prepared version, or a builder.
        split: The name of a split, or a part such as `"train[:10%]"`.
        data_dir: Where TFDS keeps its data sets.
        options: The keywords of `rj.read`. MovieLens's columns and features need none.
    """
    builder = _builder(name, data_dir)
    source = Path(builder.data_dir).resolve()
    stamp = (source, split, (source / "dataset_info.json").stat().st_mtime_ns)
    path = (
        files.cache_folder()
        / "tfds"
        / f"{hashlib.sha256(repr(stamp).encode()).hexdigest()}.parquet"
    )
    if not path.exists():
        table = _columns(builder, split)
        with files.atomic(path, make_folder=True) as scratch:
            pyarrow.parquet.write_table(table, scratch)
    frame = pd.read_parquet(path, dtype_backend="pyarrow")
    label = builder.info.full_name
    if set(_MOVIELENS.values()) <= set(frame):
        for role, names in _MOVIELENS_FEATURES.items():
            if len(present := [column for column in names if column in frame]) > 1:
                options.setdefault(
                    f"{role}_features", _table(frame[present].drop_duplicates(names[0]), label)
                )
        options = _MOVIELENS | options
    return read(_table(frame, label), **options)


def _table(frame: pd.DataFrame, name: str) -> sources.Table:
    """TFDS keeps ids as bytes, so `196` is a number here as it is in a text file."""
    return dataclasses.replace(sources.load(frame), name=name, is_text=True)


def _builder(name: Any, data_dir: files.PathLike | None) -> Any:
    import tensorflow_datasets as tfds  # slow to import

    if isinstance(name, tfds.core.DatasetBuilder):
        folder = Path(name.data_dir)
    elif not ((folder := Path(name).expanduser()) / "dataset_info.json").exists():
        # Looking among the files spares the import of the set's own code, which wants TensorFlow.
        try:
            return tfds.core.read_only_builder.builder_from_files(
                str(name), data_dir=data_dir and str(data_dir)
            )
        except (tfds.core.DatasetNotFoundError, ValueError) as error:
            raise _unprepared(name) from error
    if not (folder / "dataset_info.json").exists():
        raise _unprepared(name.name)
    return tfds.builder_from_directory(folder)


def _unprepared(name: object) -> RecjaxError:
    return RecjaxError(
        f"TFDS has no prepared data set {str(name)!r}. Run tfds.builder({str(name)!r})"
        ".download_and_prepare() first, or pass the data_dir that holds it."
    )


def _records(builder: Any, split: str) -> Iterator[bytes]:
    if split.partition("[")[0] not in builder.info.splits:
        raise RecjaxError(
            f"{builder.name} has the splits {list(builder.info.splits)}, not {split!r}."
        )
    for part in builder.info.splits[split].file_instructions:
        count = part.examples_in_shard - part.skip if part.take < 0 else part.take
        if ".array_record" in part.filename:
            from array_record.python.array_record_module import ArrayRecordReader

            reader = ArrayRecordReader(part.filename)
            for first in range(part.skip, part.skip + count, _BATCH):
                yield from reader.read(first, min(first + _BATCH, part.skip + count))
            reader.close()
            continue
        try:
            import tensorflow as tf
        except ImportError as error:
            raise RecjaxError(
                f"{builder.name} is in TFRecord files, which need TensorFlow. Install it, or "
                'prepare the set with file_format="array_record".'
            ) from error
        records = tf.data.TFRecordDataset(part.filename).skip(part.skip).take(count)
        for batch in records.batch(_BATCH).as_numpy_iterator():
            yield from batch


def _columns(builder: Any, split: str) -> pa.Table:
    """Every field of text or numbers. Parsing the records here is ten times as fast as decoding."""
    from tensorflow_datasets.proto.tf_example_generated_pb2 import Example

    fields = dict(_fields(builder.info.features.get_serialized_info()))
    cells: dict[str, list[Any]] = {name: [] for name in fields}
    for record in _records(builder, split):
        found = Example.FromString(record).features.feature
        for name, column in cells.items():
            feature = found[name]
            kind = feature.WhichOneof("kind")
            column.append(getattr(feature, kind).value[:] if kind else [])
    columns = {}
    for name, column in cells.items():
        lists = pa.array(column)
        if lists.type.value_type == pa.binary():
            texts = [[cell.decode(errors="replace") for cell in cells] for cells in column]
            lists = pa.array(texts)
        names = getattr(dict(builder.info.features.items()).get(name), "names", None)
        if names and lists.type.value_type == pa.int64():
            labels = pa.array(names).take(pc.if_else(pc.less(lists.values, 0), None, lists.values))
            lists = pa.ListArray.from_arrays(lists.offsets, labels)
        columns[name] = lists if fields[name].shape else pc.list_element(lists, 0)
    return pa.table(columns)


def _fields(tree: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The flat names of the scalars and plain lists."""
    for name, info in tree.items():
        if isinstance(info, dict):
            yield from _fields(info, f"{prefix}{name}/")
        elif len(info.shape) < 2:
            yield prefix + name, info
