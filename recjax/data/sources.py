"""Files and in-memory tables as pandas frames. Formats are the libraries' job."""

import dataclasses
import glob
import os
import re
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import python_calamine
import scipy.sparse as sp

from recjax import limits
from recjax.data import delimited
from recjax.data.ids import as_text
from recjax.errors import RecjaxError

IN_MEMORY = "the table"
_BYTES_A_ROW = 32
_UNREADABLE = (
    OSError,
    EOFError,
    LookupError,
    UnicodeError,
    zlib.error,
    zipfile.BadZipFile,
    duckdb.Error,
    pa.ArrowException,
    python_calamine.CalamineError,
)


@dataclasses.dataclass(frozen=True)
class Table:
    """What a source holds.

    Attributes:
        frame: The cells. The index numbers the rows from 1, for error messages.
        name: What to call the source in messages.
        is_text: Whether the cells are text because the source has no types.
        has_header: Whether the columns have their names. If not, the names may be in some row.
        above_header: How many rows stood above the header.
    """

    frame: pd.DataFrame
    name: str
    is_text: bool = False
    has_header: bool = True
    above_header: int = 0


def load(source: Any, *, separator: str | None = None, encoding: str | None = None) -> Table:
    """Opens a file, a pandas, Polars or Arrow table, a dict of columns or a SciPy sparse matrix."""
    if isinstance(source, Table):
        return source
    if isinstance(source, str | os.PathLike):
        return _load_file(Path(source).expanduser(), separator, encoding)
    if sp.issparse(source):
        limits.check_events(source.nnz, IN_MEMORY)
        entries = source.tocoo()
        stored = entries.data != 0
        columns = {"user": entries.row, "item": entries.col, "weight": entries.data}
        frame = pd.DataFrame({name: column[stored] for name, column in columns.items()})
    elif isinstance(source, pd.DataFrame):
        named_index = any(name is not None and name not in source for name in source.index.names)
        frame = source.reset_index(allow_duplicates=True) if named_index else source
    elif isinstance(source, Mapping):
        try:
            frame = pd.DataFrame(source)
        except ValueError as error:
            raise RecjaxError(f"The columns {list(source)} make no table: {error}.") from error
    elif hasattr(source, "__arrow_c_stream__"):
        frame = _from_arrow(pa.table(source))
    else:
        raise RecjaxError(
            f"Cannot read a {type(source).__name__}. Give the path of a file, a pandas, Polars or "
            "Arrow table, or a SciPy sparse matrix."
        )
    return _numbered(frame, IN_MEMORY)


def kept_rows(frame: pd.DataFrame, kept: np.ndarray) -> pd.DataFrame:
    """`frame[kept]`, for which pandas would first join each Arrow column into one piece."""
    if kept.all():
        return frame
    columns = (pd.Series(cells.array[kept], dtype=cells.dtype) for _, cells in frame.items())
    rows = pd.DataFrame(dict(enumerate(columns)), copy=False).set_axis(frame.index[kept])
    return rows.set_axis(frame.columns, axis=1)


def _load_file(path: Path, separator: str | None, encoding: str | None) -> Table:
    if not path.is_file():
        raise RecjaxError(f"{path} is a folder." if path.is_dir() else f"There is no file {path}.")
    kind = Path(path.name.lower().removesuffix(".gz")).suffix
    advice = "Keep fewer rows or columns in it."
    limits.check_memory(1.5 * path.stat().st_size, f"Reading {path}", advice)
    try:
        if kind in (".parquet", ".pq"):
            rows = pyarrow.parquet.read_metadata(path).num_rows
            limits.check_events(rows, str(path))
            limits.check_memory(_BYTES_A_ROW * rows, f"Reading {path}", advice)
            frame = pd.read_parquet(path, dtype_backend="pyarrow")
            return dataclasses.replace(load(frame), name=str(path))
        if kind in (".jsonl", ".ndjson", ".json"):
            return _numbered(_from_arrow(_json_cells(path)), str(path))
        if kind in (".zip", ".bz2", ".xz", ".zst", ".7z", ".tar"):
            raise RecjaxError(f"{path} is an archive. Unpack it first; only .gz is read packed.")
        if kind in (".xlsx", ".xlsm", ".xls", ".ods"):
            return _numbered(_largest_sheet(path), str(path), is_text=True)
        cells = delimited.cells(path, separator, encoding)
        return _numbered(_from_arrow(cells), str(path), is_text=True)
    except _UNREADABLE as error:
        # DuckDB goes on to list its own options, which the user cannot set.
        cause = " ".join(re.split(r'\n\n|Possible|when sniffing file "', str(error))[0].split())[
            :300
        ]
        raise RecjaxError(f"Cannot read {path}: {cause}") from error


def _json_cells(path: Path) -> pa.Table:
    """JSON records with strings as they are, where DuckDB would make dates and UUIDs of them."""
    pattern, numbers = glob.escape(str(path)), ("BIGINT", "UBIGINT", "DOUBLE", "BOOLEAN")
    with delimited.database() as database:
        guess = database.read_json(pattern, sample_size=-1)
        kinds = {
            name: kind if kind in numbers or kind.endswith(("]", ")")) else "VARCHAR"
            for name, kind in zip(guess.columns, map(str, guess.types), strict=True)
        }
        return database.read_json(pattern, columns=kinds).to_arrow_table()


def _largest_sheet(path: Path) -> pd.DataFrame:
    sheets = pd.read_excel(
        path, None, header=None, dtype=object, na_filter=False, engine="calamine"
    )
    return max(sheets.values(), key=len).map(as_text).astype(pd.ArrowDtype(pa.string()))


def _from_arrow(table: pa.Table) -> pd.DataFrame:
    table = table.cast(pa.schema(map(_without_views, table.schema)))
    # Arrow types keep integers exact beside empty cells, where NumPy's would turn to floats.
    return table.to_pandas(types_mapper=pd.ArrowDtype, ignore_metadata=True)


def _without_views(field: pa.Field) -> pa.Field:
    """Polars hands over its text as views, from which Arrow cannot select rows."""
    if pa.types.is_string_view(field.type):
        return field.with_type(pa.large_string())
    if pa.types.is_large_list(field.type):
        return field.with_type(pa.large_list(_without_views(field.type.value_field)))
    if pa.types.is_struct(field.type):
        return field.with_type(pa.struct(map(_without_views, field.type)))
    return field


def _numbered(frame: pd.DataFrame, name: str, *, is_text: bool = False) -> Table:
    limits.check_events(len(frame), name)
    return Table(frame.set_axis(pd.RangeIndex(1, len(frame) + 1)), name, is_text, not is_text)
