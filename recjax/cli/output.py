"""Writing lists of recommendations."""

import sys
from pathlib import Path

import pandas as pd

from recjax import files
from recjax.errors import RecjaxError

_FORMATS = (".csv", ".tsv", ".txt", ".jsonl", ".parquet")
_FORMULA = r"\s*[=+\-@]|[\t\r]"
_NUMBER = r"-?\d+(\.\d+)?"


def tell(message: object) -> None:
    print(message, file=sys.stderr)


def check_target(path: str | None, inputs: list[str | None]) -> None:
    """Refuses, before the work is done, a file that cannot be written or that is being read."""
    if path is not None:
        target = files.check_writable(path)
        if any(source and Path(source).expanduser().resolve() == target for source in inputs):
            raise RecjaxError(f"--out={path} would overwrite a file that this command reads.")


def check_format(path: str | None) -> None:
    if path is not None and Path(path).suffix.lower() not in _FORMATS:
        raise RecjaxError(f"--out={path} must end in one of {', '.join(_FORMATS)}.")


def write_lists(lists: pd.DataFrame, path: str | None, *, escape_formulas: bool) -> None:
    """Writes in the format that the name gives; without a name, CSV to standard output."""
    kind = ".csv" if path is None else Path(path).suffix.lower()
    # Unknown ids may be of another type than the known ones, and a file's column has one type.
    lists = lists.astype({name: str for name in lists if lists[name].dtype == object})
    if escape_formulas and kind not in (".jsonl", ".parquet"):
        lists = lists.apply(_escaped)
    if path is None:
        lists.to_csv(sys.stdout, index=False, lineterminator="\n")
        return
    with files.atomic(path) as scratch:
        if kind == ".parquet":
            lists.to_parquet(scratch, index=False)
        elif kind == ".jsonl":
            lists.to_json(scratch, orient="records", lines=True)
        else:
            lists.to_csv(scratch, index=False, sep="\t" if kind == ".tsv" else ",")
    tell(f"Wrote {len(lists):,} rows to {path}.")


def _escaped(column: pd.Series) -> pd.Series:
    if column.dtype.kind in "iuf":
        return column
    risky = column.str.match(_FORMULA) & ~column.str.fullmatch(_NUMBER)
    if risky.any():
        tell(
            f"{column[risky].nunique():,} ids in {column.name!r} got a leading ' so that a "
            "spreadsheet keeps them as text. --noescape_formulas or a .parquet file avoids that."
        )
    return column.mask(risky, "'" + column)
