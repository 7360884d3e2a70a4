"""Every operation of every model, at two sizes: `python -m experiments.benchmarks.surface`."""

import functools
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import scipy.sparse as sp
from absl import flags

import recjax as rj
from experiments import launcher
from experiments.benchmarks import arena
from experiments.benchmarks.jobs import timed
from recjax.data.feedback import Feedback

_PEERS = {"itemknn": "implicit cosine", "wrmf": "implicit ALS", "bpr": "implicit BPR"}
_IN_MILLISECONDS = ("one list", "new user", "explain")
_SHORT_FIT = 6
_ROWS_AT_ONCE = 5_000_000

_EVENTS = flags.DEFINE_list("events", ["1e6", "1e7"], "The sizes of the shops; empty for none.")
_SCALE = flags.DEFINE_list("scale", ["1e7", "1e8"], "The sizes of the CSV files; empty for none.")
_MODELS = flags.DEFINE_list("models", None, "The models' names; by default all.")
_PYTHON = flags.DEFINE_string("peers_python", None, "A Python with the peers; else one is set up.")
_RECTOOLS = flags.DEFINE_string("rectools_python", None, "One with RecTools; else one is set up.")
_QUICK = flags.DEFINE_bool("quick", False, "Tiny inputs, one model and no peers, as a trial.")


def _write_shop(folder: Path, size: int) -> None:
    data = rj.datasets.synthetic(size // 160, size // 400, size, seed=7)
    data.to_pandas().to_parquet(folder / "events.parquet")
    pd.DataFrame(data.item_features).to_parquet(folder / "items.parquet")
    sp.save_npz(folder / "likes.npz", Feedback.of(data).likes.astype("f"), compressed=False)


def _write_log(path: Path, size: int) -> None:
    """A user for 40 events and an item for 200, with text ids, a long tail and dates."""
    rng = np.random.default_rng(0)

    def ids(prefix: str, count: int, skew: float, rows: int) -> pa.Array:
        numbers = (count * rng.random(rows) ** skew).astype(np.int64) * 7919 % count
        return pc.binary_join_element_wise(prefix, pa.array(numbers).cast(pa.string()), "")

    with path.open("wb") as file:
        for first in range(0, size, _ROWS_AT_ONCE):
            rows = min(size - first, _ROWS_AT_ONCE)
            columns = {
                "user_id": ids("customer-", size // 40, 1.5, rows),
                "item_id": ids("SKU", size // 200, 3, rows),
                "rating": rng.integers(1, 6, rows),
                "timestamp": np.datetime64("2024-01-01T00:00:00") + np.arange(first, first + rows),
            }
            options = pyarrow.csv.WriteOptions(
                include_header=not first, quoting_style="none", quoting_header="none"
            )
            pyarrow.csv.write_csv(pa.table(columns), file, options)


def _ours(folder: Path, name: str) -> dict[str, Any]:
    """The Python worker's times, then those of whole commands. A long fit is not run again."""
    found = arena.measured_by(sys.executable, "our_surface", folder, name)
    commands = {"recjax recommend": "recommend --model_file=model.recjax --out=lists.parquet"}
    if found.get("fit", np.inf) < _SHORT_FIT:
        epochs = " --set=epochs=1" * hasattr(rj.models.named(name), "epochs")
        data = "--data=events.parquet --like=4 --item_features=items.parquet"
        commands["recjax fit"] = f"fit {data} --model={name} --out=other.recjax{epochs}"
    for column, line in commands.items() if "fit" in found else ():
        command = [sys.executable, "-m", "recjax", *line.split()]
        run = functools.partial(
            subprocess.run, command, cwd=folder, check=True, capture_output=True
        )
        found[column] = timed(run)[1]
    return found


def _table(title: str, rows: dict[str, dict[str, Any]]) -> str:
    frame = pd.DataFrame(rows).T.drop(columns="refused", errors="ignore").astype(float)
    frame = frame.apply(lambda column: column * (1000 if column.name in _IN_MILLISECONDS else 1))
    header = [f"{name}{', ms' * (name in _IN_MILLISECONDS)}" for name in frame]
    cells = {
        name: ["-" if np.isnan(x) else f"{x:.2f}" for x in row] for name, row in frame.iterrows()
    }
    return launcher.table(title, header, cells)


def _peer(given: str | None, folder: str, requirements: str) -> Path:
    return (
        Path(given).absolute()
        if given
        else arena.peers_environment(arena.ROOT / folder, requirements)
    )


def surface(size: int, folder: Path, results: launcher.Results) -> str:
    written, rows = functools.cache(lambda: _write_shop(folder, size)), {}

    def run(label: str, work: Any) -> dict[str, Any]:
        return results.run(
            f"{label}, {size:,}", {"system": label, "events": size}, lambda: written() or work()
        )

    for name in launcher.chosen("model", _MODELS.value or ["bpr"] * _QUICK.value, rj.models.MODELS):
        rows[name] = run(name, functools.partial(_ours, folder, name))
        if name in _PEERS and not _QUICK.value:
            python = _peer(_PYTHON.value, ".venv-peers", "requirements.txt")
            for job in ("bare", "with ids"):
                label, worker = f"{_PEERS[name]}, {job}", (python, "peer_surface", job)
                rows[label] = run(
                    label, functools.partial(arena.measured_by, *worker, folder, name)
                )
    return _table(f"{size:,} events, seconds", rows)


def scale(sizes: list[int], folder: Path, results: launcher.Results) -> str:
    rows: dict[str, Any] = {}
    for size in sizes:

        def work(size: int = size) -> dict[str, Any]:
            _write_log(path := folder / "log.csv", size)
            found = {"": arena.measured_by(sys.executable, "our_surface", path, "all")}
            if size == min(sizes) and not _QUICK.value:
                python = _peer(_RECTOOLS.value, ".venv-rectools", "requirements-rectools.txt")
                found[", reading alone"] = arena.measured_by(
                    sys.executable, "our_surface", path, "read"
                )
                found[", pandas and RecTools"] = arena.measured_by(
                    python, "peer_surface", "read", path
                )
            return found

        found = results.run(f"{size:,} rows", {"rows": size}, work)
        rows |= {f"{size:,}{label}": row for label, row in found.items()}
    return _table("Rows of a CSV file, seconds", rows)


def main() -> None:
    launcher.use_platform()
    results, tables = launcher.Results("surface"), []
    shops, logs = (
        [int(size) for size in launcher.numbers(flag.name, flag.value)]
        for flag in (_EVENTS, _SCALE)
    )
    shops, logs = ([20_000], [20_000]) if _QUICK.value else (shops, logs)
    with tempfile.TemporaryDirectory() as scratch:
        tables += [surface(size, Path(scratch), results) for size in shops]
        tables += [scale(logs, Path(scratch), results)] if logs else []
    print("\n".join(tables))
    results.write("tables.md", "\n".join(tables))


if __name__ == "__main__":
    launcher.launch(main)
