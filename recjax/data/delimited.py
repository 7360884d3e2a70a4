"""Delimited text as a grid of cells, through DuckDB."""

import codecs
import gzip
import re
import statistics
import tempfile
from pathlib import Path
from typing import IO, Any

import charset_normalizer
import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from recjax import limits
from recjax.errors import RecjaxError

# Single-byte encodings cannot be told apart reliably, so any other has to be named.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_SAMPLE_LINES = 2000
_BLOCK = 2**20
_MARKS = (b'"', b"\r", codecs.BOM_UTF8)


def database() -> duckdb.DuckDBPyConnection:
    """A connection that never fetches an extension and prints nothing."""
    connection = duckdb.connect(
        config={"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    )
    connection.execute("SET enable_progress_bar = false")
    return connection


def cells(path: Path, separator: str | None, encoding: str | None) -> pa.Table:
    """Every line of a file, titles and header included. Short lines end in nulls.

    The dialect is sniffed but not applied as sniffed, since DuckDB would then drop every line above
    the first long one without a word.
    """
    unusual_bytes, marks = _scanned(path)
    encoding = encoding or _encoding(unusual_bytes, path)
    del unusual_bytes
    with (
        _opened(path, "rt", encoding=encoding) as stream,
        tempfile.TemporaryDirectory() as folder,
        database() as connection,
    ):
        text = (stream.read(_BLOCK) + stream.readline()).lstrip("\ufeff")
        sample = [line for line in text.split("\n")[:_SAMPLE_LINES] if line.strip()]
        if not sample:
            return pa.table({})
        separator = separator or _unusual(sample)
        source, quote, escape, has_quotes = path.resolve(), "", "", b'"' in marks
        packed = path.suffix.lower() == ".gz" or re.search(r"[*?[]|\.(gz|zst)$", str(source))
        # DuckDB wants UTF-8 with one kind of line end, and takes `*` in a file name for a pattern.
        if packed or encoding != "utf_8" or marks - {b'"'} or separator == " ":
            source = Path(folder, "table.csv")
            with source.open("w", encoding="utf-8", newline="") as target:
                while text:
                    target.write(re.sub(r"(?m)^ +| +(?= )", "", text) if separator == " " else text)
                    text = stream.read(_BLOCK) + stream.readline()
        if separator is None:
            separator, quote, escape = _sniff(connection, source, _steady(sample))
            # Quotes that first appear after the sniffed lines are quotes too.
            quote = '"' if quote == '"' or not any('"' in line for line in sample) else ""
            escape = quote and (escape if escape == "\\" else quote)
        width = max(line.count(separator) for line in sample) + 2
        table = connection.sql(
            "FROM read_csv(?, auto_detect=false, header=false, null_padding=true, nullstr=chr(30),"
            " hive_partitioning=false,"
            " delim=?, quote=?, escape=?, parallel=?, columns=?)",
            params=[
                *(str(source), separator, quote, escape),
                not (quote and has_quotes),  # padding and quoted line breaks need one thread
                {str(place): "VARCHAR" for place in range(width)},
            ],
        ).to_arrow_table()
    if quote and has_quotes:
        usual = statistics.mode(line.count(separator) for line in sample)
        _refuse_stray_quotes(table, separator, usual, path)
    return table.select(
        [name for name in table.column_names if table[name].null_count < len(table)]
    )


def _refuse_stray_quotes(table: pa.Table, separator: str, usual: int, path: Path) -> None:
    """In a file that was written without quoting, a title's quote can swallow whole rows."""
    mark = f"[{separator}]" if separator in "\t|,; " else re.escape(separator)
    # Text may well hold commas and line breaks, but not line after line that looks like a row.
    row = rf"\n[\w-]+({mark}[^\s,;][^\n,;]*){{{min(max(usual, 1), 100)}}}"
    pattern = rf"\n.*{mark}" if separator in "\t|" else rf"^[^\n]*({row}){{2,}}$"
    for column in table.columns:
        swallowed = pc.match_substring_regex(column, pattern)
        if pc.any(swallowed).as_py():
            row = pc.index(swallowed, True).as_py() + 1
            raise RecjaxError(f"{path}, row {row}: a quote opens that its line does not close.")


def _unusual(sample: list[str]) -> str | None:
    """The separator, if it is one of the two that DuckDB does not look for."""
    if not any(mark in sample[0] for mark in ",;\t"):
        for separator, line in (("::", ".*::.*"), (" ", r" *[^,;|\t ]+ +[^,;|\t ][^,;|\t]*")):
            if sum(bool(re.fullmatch(line, text)) for text in sample) > len(sample) / 2:
                return separator
    return None


def _steady(sample: list[str]) -> str | None:
    """The separator that nearly all lines have equally often, if their header has no comma.

    DuckDB prefers the one that gives the most columns, and so the commas of a list in a cell.
    """
    for mark in "\t;":
        counts = [line.count(mark) for line in sample]
        usual = statistics.mode(counts)
        if (
            usual
            and counts.count(usual) > 0.9 * len(counts)
            and "," not in sample[counts.index(usual)]
        ):
            return mark
    return None


def _sniff(connection: duckdb.DuckDBPyConnection, path: Path, separator: str | None) -> Any:
    return connection.execute(
        "SELECT Delimiter, Quote, Escape FROM sniff_csv(?, header=false, all_varchar=true,"
        f" comment='', null_padding=true, sample_size=?{', delim=?' if separator else ''})",
        [str(path), _SAMPLE_LINES, *(separator or "")],
    ).fetchall()[0]


def _opened(path: Path, mode: str, **options: Any) -> IO[Any]:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    return opener(path, mode, **options)


def _scanned(path: Path) -> tuple[bytes, set[bytes]]:
    """The stretches of a file that are not ASCII, and which of `_MARKS` it has."""
    stretches, marks, size = [], set[bytes](), 0
    with _opened(path, "rb") as stream:
        while block := stream.read(_BLOCK):
            marks |= {mark for mark in _MARKS[: 2 if size else 3] if mark in block}
            if not block.isascii():
                parts = (block[start : start + 4096] for start in range(0, len(block), 4096))
                stretches += [part for part in parts if not part.isascii()]
            size += len(block)
            # The size of a packed file says little.
            limits.check_memory(1.5 * size, f"Reading {path}", "Keep fewer rows in it.")
    return b"".join(stretches), marks


def _encoding(content: bytes, path: Path) -> str:
    matches = charset_normalizer.from_bytes(content, cp_isolation=_ENCODINGS, threshold=100)
    # The library ranks by how much a reading looks like prose, which says little about ids.
    match = min(matches, key=lambda match: _ENCODINGS.index(match.encoding), default=None)
    if match is None:
        raise RecjaxError(f"{path} is not UTF-8, UTF-16 or Windows-1252 text. Pass encoding=.")
    return match.encoding
