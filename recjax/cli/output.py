"""Where a command's results and messages go."""

import sys
from pathlib import Path

from recjax import files
from recjax.errors import RecjaxError
from recjax.serving import lists


def tell(message: object) -> None:
    print(message, file=sys.stderr)


def check_target(path: str | None, inputs: list[str | None], flag: str = "out") -> None:
    """Refuses, before the work is done, a file that cannot be written or that is being read."""
    if path is not None:
        target = files.check_writable(path)
        if any(source and Path(source).expanduser().resolve() == target for source in inputs):
            raise RecjaxError(f"--{flag}={path} would overwrite a file that this command reads.")


def write_lists(parts: lists.Lists, path: str | None, *, escape_formulas: bool) -> None:
    """Writes in the format that the name gives; without a name, CSV to standard output."""
    if path is None:
        lists.write_stream(parts, sys.stdout.buffer, ".csv", escape_formulas)
    else:
        rows = lists.write_lists(parts, path, escape_formulas=escape_formulas)
        tell(f"Wrote {rows:,} rows to {path}.")
