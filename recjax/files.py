"""Writing a file whole or not at all."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from recjax.errors import RecjaxError

PathLike = str | os.PathLike[str]


def cache_folder() -> Path:
    """The user's own folder for whatever recjax can fetch or compute again."""
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "recjax").expanduser()


def check_writable(path: PathLike) -> Path:
    """The file that a write to `path` would replace, so that a long job can fail before it runs."""
    target = Path(path).expanduser().resolve()
    if target.exists() and not target.is_file():
        raise RecjaxError(f"Cannot write {path}: it exists and is not a regular file.")
    if not target.parent.is_dir():
        raise RecjaxError(f"Cannot write {path}: the folder {target.parent} does not exist.")
    return target


@contextlib.contextmanager
def atomic(path: PathLike, *, make_folder: bool = False) -> Iterator[Path]:
    """Yields a scratch path that replaces `path` only if the block finishes."""
    try:
        if make_folder:
            Path(path).parent.mkdir(parents=True, exist_ok=True)
        target = check_writable(path)
        with tempfile.TemporaryDirectory(prefix=".recjax-", dir=target.parent) as folder:
            scratch = Path(folder, target.name)
            yield scratch
            with scratch.open("rb+") as written:
                os.fsync(written.fileno())
            if target.exists():
                shutil.copymode(target, scratch)
            scratch.replace(target)
    except OSError as error:
        raise RecjaxError(f"Cannot write {path}: {error.strerror or error}.") from error
