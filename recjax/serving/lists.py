"""Writing lists of recommendations, a part at a time."""

import contextlib
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import IO, TypeAlias

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from recjax import files
from recjax.errors import RecjaxError

Lists: TypeAlias = pd.DataFrame | Iterable[pd.DataFrame]
_FORMATS = (".csv", ".tsv", ".txt", ".jsonl", ".parquet")
_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_NUMBER = r"^-?\d+(\.\d+)?$"


def format_of(path: files.PathLike) -> str:
    """The suffix of a file that lists can be written to."""
    if (kind := Path(path).suffix.lower()) not in _FORMATS:
        raise RecjaxError(
            f"Cannot write lists to {path}: it must end in one of {', '.join(_FORMATS)}."
        )
    return kind


def write_lists(lists: Lists, path: files.PathLike, *, escape_formulas: bool = True) -> int:
    """Writes one file, whole or not at all, and returns its number of rows.

    Args:
        lists: A result of `recommend` or `similar_items`, or the parts of `recommend_in_parts`, of
            which only one is in memory at a time.
        path: A `.csv`, `.tsv`, `.txt`, `.jsonl` or `.parquet` file.
        escape_formulas: Whether delimited text gets a `'` before any id that a spreadsheet would
            run as a formula.
    """
    kind = format_of(path)
    with files.atomic(path) as scratch, scratch.open("wb") as stream:
        return write_stream(lists, stream, kind, escape_formulas)


def write_stream(lists: Lists, stream: IO[bytes], kind: str, escape_formulas: bool) -> int:
    """`write_lists` to an open stream, in the format of a suffix."""
    rows = escaped = 0
    with contextlib.ExitStack() as stack:
        for number, frame in enumerate([lists] if isinstance(lists, pd.DataFrame) else lists):
            # Unknown ids may be of another type than the known ones, and a column has one type.
            frame = frame.astype({name: str for name in frame if frame[name].dtype == object})
            table, rows = pa.Table.from_pandas(frame, preserve_index=False), rows + len(frame)
            if kind == ".parquet":
                if not number:
                    writer = stack.enter_context(
                        pyarrow.parquet.ParquetWriter(stream, table.schema)
                    )
                writer.write_table(table)
            elif kind == ".jsonl":
                stream.write(frame.to_json(orient="records", lines=True).lstrip().encode())
            else:
                table, count = _escaped(table) if escape_formulas else (table, 0)
                escaped += count
                stream.write(_delimited(table, "\t" if kind == ".tsv" else ",", not number))
    if escaped:
        warnings.warn(
            f"{escaped:,} cells got a leading ' so that a spreadsheet keeps them as text. A "
            ".parquet file or escape_formulas=False (--noescape_formulas) avoids that.",
            stacklevel=3,
        )
    return rows


def _texts(table: pa.Table) -> list[str]:
    return [field.name for field in table.schema if field.type in (pa.string(), pa.large_string())]


def _escaped(table: pa.Table) -> tuple[pa.Table, int]:
    count = 0
    for name in _texts(table):
        cells = table[name].cast(pa.string())
        risky = pc.match_substring_regex(cells, _FORMULA)
        if pc.any(risky).as_py():
            risky = pc.and_not(risky, pc.match_substring_regex(cells, _NUMBER))
            cells = pc.if_else(risky, pc.binary_join_element_wise("'", cells, ""), cells)
            table = table.set_column(table.column_names.index(name), name, cells)
            count += pc.sum(risky).as_py()
    return table, count


def _delimited(table: pa.Table, separator: str, header: bool) -> pa.Buffer:
    # Arrow quotes all text or none. A semicolon is a separator to many spreadsheets.
    special = (pc.match_substring_regex(table[name], '[,;"\t\r\n]') for name in _texts(table))
    style = "needed" if any(pc.any(cells).as_py() for cells in special) else "none"
    options = pyarrow.csv.WriteOptions(
        include_header=header, delimiter=separator, quoting_style=style, quoting_header="none"
    )
    target = pa.BufferOutputStream()
    pyarrow.csv.write_csv(table, target, options)
    return target.getvalue()
