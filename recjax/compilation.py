"""Keeping compiled programs from one process to the next."""

import os
import warnings
from pathlib import Path

import jax

from recjax import files

_OFF = ("", "0", "off", "false", "no")
_MOST_BYTES = 2**30


def cache_programs() -> None:
    """Keeps what JAX compiles in this process on disk, so that a later one need not compile it.

    The command line and the launchers call this. The folder is `recjax/programs` in the user's
    cache. `RECJAX_CACHE` names another, or with `off` none. A cache that JAX has already is kept.
    """
    chosen = os.environ.get("RECJAX_CACHE")
    if jax.config.values["jax_compilation_cache_dir"] or (
        chosen is not None and chosen.lower() in _OFF
    ):
        return
    try:
        folder = Path(chosen).expanduser() if chosen else files.cache_folder() / "programs"
        # Whoever can write to it can run code in this process.
        folder.mkdir(0o700, parents=True, exist_ok=True)
        _trim(folder)
    except (OSError, RuntimeError):  # the second if there is no home folder
        return
    # An entry that a killed process left unfinished is compiled again, which needs no remark.
    warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")
    jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def _trim(folder: Path) -> None:
    """Deletes the oldest programs beyond the limit. JAX's own limit scans them at each write."""
    entries = [(path.stat(), path) for path in folder.glob("jit_*-cache")]
    total = 0
    for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
        total += status.st_size
        if total > _MOST_BYTES:
            path.unlink(missing_ok=True)
