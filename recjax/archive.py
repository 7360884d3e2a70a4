"""Nested dictionaries of arrays as one NumPy `.npz` file. No pickle."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from recjax import files

Tree = dict[str, Any]


def write(path: files.PathLike, tree: Tree) -> None:
    """Writes the file whole or not at all. An entry's name is its keys, joined by `/`."""
    with files.atomic(path) as scratch, scratch.open("wb") as file:
        np.savez(file, **_flattened(tree, ""))


def read(path: files.PathLike) -> Tree:
    """What `write` was given. The checksum of each entry is verified."""
    path, tree = Path(path).expanduser(), Tree()
    with path.open("rb") as file, np.lib.npyio.NpzFile(file) as arrays:
        for name, array in arrays.items():
            *branches, leaf = name.split("/")
            node = tree
            for branch in branches:
                node = node.setdefault(branch, {})
            node[leaf] = array
    return tree


def narrowed(numbers: np.ndarray) -> np.ndarray:
    """The same numbers in fewer bytes, if a smaller type holds them all exactly."""
    if numbers.dtype.kind == "i" and numbers.min(initial=0) == 0:
        least = np.min_scalar_type(numbers.max(initial=0))
        return numbers.astype(least) if least.itemsize < numbers.itemsize else numbers
    for kind in (np.uint8, np.float32) if numbers.dtype.kind == "f" else ():
        with np.errstate(invalid="ignore", over="ignore"):
            small = numbers.astype(kind)
        if (small == numbers).all():
            return small
    return numbers


def json_entry(value: Any) -> np.ndarray:
    """An entry for any value that JSON can hold."""
    return np.frombuffer(json.dumps(value).encode(), np.uint8)


def json_value(entry: np.ndarray) -> Any:
    return json.loads(entry.tobytes())


def _flattened(tree: Any, name: str) -> dict[str, Any]:
    if not isinstance(tree, dict):
        return {name[1:]: np.asarray(tree)}
    return {k: v for key in tree for k, v in _flattened(tree[key], f"{name}/{key}").items()}
