"""Files and in-memory tables as pandas frames. Formats are the libraries' job."""

import dataclasses
import gzip
import os
import tempfile
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import charset_normalizer
import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import python_calamine
import scipy.sparse as sp

from recjax.data.ids import as_text
from recjax.errors import RecjaxError

IN_MEMORY = "the table"
# Single-byte encodings cannot be told apart reliably, so any other has to be named.
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"]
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
    """

    frame: pd.DataFrame
    name: str
    is_text: bool = False
    has_header: bool = True


def load(source: Any, *, separator: str | None = None, encoding: str | None = None) -> Table:
    """Opens a file, a pandas, Polars or Arrow table, a dict of columns or a SciPy sparse matrix."""
    if isinstance(source, Table):
        return source
    if isinstance(source, str | os.PathLike):
        return _load_file(Path(source).expanduser(), separator, encoding)
    if sp.issparse(source):
        entries = source.tocoo()
        stored = entries.data != 0
        columns = {"user": entries.row, "item": entries.col, "weight": entries.data}
        frame = pd.DataFrame({name: column[stored] for name, column in columns.items()})
    elif isinstance(source, pd.DataFrame):
        named_index = any(name is not None and name not in source for name in source.index.names)
        frame = source.reset_index(allow_duplicates=True) if named_index else source
    elif isinstance(source, Mapping):
        frame = pd.DataFrame(source)
    elif hasattr(source, "__arrow_c_stream__"):
        frame = _from_arrow(pa.table(source))
    else:
        raise RecjaxError(
            f"Cannot read a {type(source).__name__}. Give the path of a file, a pandas, Polars or "
            "Arrow table, or a SciPy sparse matrix."
        )
    return _numbered(frame, IN_MEMORY)


def _load_text(path: Path, separator: str | None, encoding: str | None) -> Table:
    """Opens delimited text, whose separator is sniffed unless it is given."""
    content = _bytes(path)
    if encoding is None:
        match = charset_normalizer.from_bytes(content, cp_isolation=_ENCODINGS, threshold=1).best()
        if match is None:
            raise RecjaxError(f"{path} is not UTF-8, UTF-16 or Windows-1252 text. Pass encoding=.")
        text = str(match)
    else:
        text = content.decode(encoding)
    if not text.strip():
        return Table(pd.DataFrame(), str(path))
    with tempfile.TemporaryDirectory() as folder, _database() as database:
        # DuckDB wants UTF-8, and would take `*` or `[` in the user's file name for a pattern.
        copy = Path(folder, "table.csv")
        copy.write_text(text, encoding="utf-8", newline="")
        del content, text
        cells = _cells(database, copy, separator)
        if cells.num_columns == 1 and separator is None and "::" in str(cells[0][-1]):
            cells = _cells(database, copy, "::")
    return _numbered(_from_arrow(cells), str(path), is_text=True)


def _cells(database: duckdb.DuckDBPyConnection, path: Path, separator: str | None) -> pa.Table:
    dialect = {} if separator is None else {"sep": separator, "quotechar": ""}
    # With no comment character, an id that starts with `#` is kept.
    options: dict[str, Any] = {"header": False, "all_varchar": True, "comment": "", **dialect}
    cells = pa.table(database.read_csv(str(path), null_padding=True, skiprows=0, **options))
    return cells


def _load_file(path: Path, separator: str | None, encoding: str | None) -> Table:
    if not path.is_file():
        raise RecjaxError(f"{path} is a folder." if path.is_dir() else f"There is no file {path}.")
    kind = Path(path.name.lower().removesuffix(".gz")).suffix
    try:
        if kind in (".parquet", ".pq"):
            frame = pd.read_parquet(path, dtype_backend="pyarrow")
            return dataclasses.replace(load(frame), name=str(path))
        if kind in (".jsonl", ".ndjson", ".json"):
            with _database() as database:
                cells = pa.table(database.read_json(str(path), sample_size=-1))
            return _numbered(_from_arrow(cells), str(path))
        if kind in (".xlsx", ".xlsm", ".xls", ".ods"):
            return _numbered(_largest_sheet(path), str(path), is_text=True)
        return _load_text(path, separator, encoding)
    except _UNREADABLE as error:
        cause = " ".join(str(error).split("\n\n")[0].split("Possible")[0].split())
        raise RecjaxError(f"Cannot read {path}: {cause}") from error


def _largest_sheet(path: Path) -> pd.DataFrame:
    book = python_calamine.CalamineWorkbook.from_path(path)
    sheet = max(map(book.get_sheet_by_name, book.sheet_names), key=lambda sheet: sheet.height)
    rows = sheet.to_python(skip_empty_area=False)
    return pd.DataFrame([[as_text(cell) or None for cell in row] for row in rows], dtype="string")


def _bytes(path: Path) -> bytes:
    content = path.read_bytes()
    return gzip.decompress(content) if path.suffix.lower() == ".gz" else content


def _database() -> duckdb.DuckDBPyConnection:
    never_fetch = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    database = duckdb.connect(config=dict(never_fetch))
    database.execute("SET enable_progress_bar = false")
    return database


def _from_arrow(table: pa.Table) -> pd.DataFrame:
    # Arrow types keep integers exact beside empty cells, where NumPy's would turn to floats.
    return table.to_pandas(types_mapper=pd.ArrowDtype, ignore_metadata=True)


def _numbered(frame: pd.DataFrame, name: str, *, is_text: bool = False) -> Table:
    return Table(frame.set_axis(np.arange(1, len(frame) + 1)), name, is_text, not is_text)
