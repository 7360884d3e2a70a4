"""What every launcher shares: its common flags, its records, and skipping finished runs."""

import hashlib
import importlib.metadata
import json
import os
import platform
import shutil
import sys
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any, cast

import jax
import numpy as np
from absl import app, flags
from jax.experimental import multihost_utils

import recjax as rj
from recjax import files

PLATFORM = flags.DEFINE_enum("platform", "cpu", ["cpu", "gpu", "tpu"], "Where recjax runs.")
_COORDINATOR = flags.DEFINE_string("coordinator", None, "For several hosts: the first's HOST:PORT.")
_HOSTS = flags.DEFINE_integer("hosts", None, "How many hosts there are.", lower_bound=1)
_HOST = flags.DEFINE_integer("host", None, "This host's number, from 0.", lower_bound=0)
_CHECKPOINTS = flags.DEFINE_bool("checkpoints", False, "Let an interrupted fit resume from --out.")
_OUT = flags.DEFINE_string("out", None, "The folder for the results; by default under results/.")


def backend() -> str:
    """JAX's name for `--platform`."""
    return "cuda" if PLATFORM.value == "gpu" else PLATFORM.value


def use_platform() -> None:
    """Makes this process compute on `--platform`, with any other hosts, or says why not."""
    jax.config.update("jax_platforms", backend())
    given = [flag.value is not None for flag in (_COORDINATOR, _HOSTS, _HOST)]
    if any(given):
        if not all(given) or cast(int, _HOST.value) >= cast(int, _HOSTS.value):
            raise rj.RecjaxError("Give --coordinator, --hosts and a --host below that together.")
        # Left to itself, the coordinator would listen on every interface.
        address = _COORDINATOR.value
        jax.distributed.initialize(
            address, _HOSTS.value, _HOST.value, coordinator_bind_address=address
        )
    try:
        jax.devices()
    except (RuntimeError, AssertionError) as error:
        raise rj.RecjaxError(f"--platform={PLATFORM.value}: JAX finds no such device.") from error


class Results:
    """A launcher's folder. `runs/` in it has a JSON file for each finished run."""

    def __init__(self, name: str) -> None:
        self.folder = Path(_OUT.value or Path("results", name))

    def run(self, label: str, settings: dict[str, Any], work: Callable[[], Any]) -> Any:
        """The result of `work`, which is called unless it has finished with these settings."""
        settings = {**settings, "platform": PLATFORM.value, "recjax": rj.__version__}
        digest = hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()
        name = f"runs/{digest[:16]}.json"
        if rj.sharding.agreed((self.folder / name).exists()):
            print(f"{label}: finished before", file=sys.stderr)
        else:
            print(f"{label}: running", file=sys.stderr)
            self._running = self.folder / "checkpoints" / digest[:16]
            record = {"label": label, "settings": settings, **environment(), "result": work()}
            self.write(name, json.dumps(record))
            if jax.process_count() > 1:
                multihost_utils.sync_global_devices(name)
            shutil.rmtree(self._running, ignore_errors=True)
        return json.loads((self.folder / name).read_text(encoding="utf-8"))["result"]

    def fit(self, config: Any, train: rj.Interactions, **options: Any) -> rj.Recommender:
        """`rj.fit` for the work of a run, which `--checkpoints` lets resume."""
        return rj.fit(
            config, train, checkpoints=self._running if _CHECKPOINTS.value else None, **options
        )

    def write(self, name: str, text: str) -> None:
        """Only the first host writes. All hosts share the folder."""
        if jax.process_index():
            return
        with files.atomic(self.folder / name, make_folder=True) as scratch:
            scratch.write_text(text, encoding="utf-8")

    def plot(self, name: str, figure: Any) -> None:
        with files.atomic(self.folder / name, make_folder=True) as scratch:
            figure.savefig(scratch, dpi=110, format="png")


def chosen(kind: str, names: Sequence[str] | None, valid: Collection[str]) -> list[str]:
    """The names that a flag lists, or all if it lists none."""
    for name in set(names or ()) - set(valid):
        raise rj.errors.unknown_name(kind, name, valid)
    return list(names or valid)


def numbers(flag: str, texts: Sequence[str]) -> list[float]:
    try:
        return [float(text) for text in texts]
    except ValueError as error:
        raise rj.RecjaxError(f"--{flag} takes numbers: {error}.") from error


def mean_and_error(values: Any, layout: str) -> str:
    """The mean of some seeds' values and, if there are several, its standard error."""
    mean = format(np.mean(values), layout)
    if len(values) < 2:
        return mean
    return f"{mean} ± {np.std(values, ddof=1) / len(values) ** 0.5:{layout.lstrip('+')}}"


def table(title: str, header: list[str], rows: dict[Any, list[str]]) -> str:
    """A Markdown section whose table has a line for each named row."""
    lines = [["", *header], ["---"] * (len(header) + 1), *([str(n), *r] for n, r in rows.items())]
    return "\n".join([f"## {title}\n", *(f"| {' | '.join(line)} |" for line in lines), ""])


def environment() -> dict[str, Any]:
    """The versions and the machine."""
    versions = {
        name: importlib.metadata.version(name) for name in ("jax", "flax", "optax", "numpy")
    }
    versions |= {"recjax": rj.__version__, "python": platform.python_version()}
    machine = {"processor": platform.machine(), "cores": os.cpu_count()}
    return {"versions": versions, "machine": {**machine, "device": jax.devices()[0].device_kind}}


def launch(main: Callable[[], None]) -> None:
    """Parses the flags and runs `main`. A mistake gets one line and no traceback."""

    def guarded(arguments: list[str]) -> None:
        try:
            if arguments[1:]:
                raise rj.RecjaxError(f"Unexpected {arguments[1]!r}. Flags look like --out=FOLDER.")
            rj.cache_programs()
            main()
        except rj.RecjaxError as error:
            sys.exit(f"error: {error}")

    app.run(guarded)
