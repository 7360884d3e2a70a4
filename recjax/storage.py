"""The model file: a NumPy `.npz` archive of plain arrays, one of which is JSON. No pickle."""

import dataclasses
import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from recjax import files, samplers
from recjax.data.features.content import Content
from recjax.data.features.encoder import Coder, Encoder
from recjax.data.features.fields import Field
from recjax.data.ids import Vocabulary
from recjax.data.interactions import Interactions, LikeRule
from recjax.data.joining import joined
from recjax.data.timeline import COLUMNS, Timeline
from recjax.errors import RecjaxError
from recjax.models import MODELS
from recjax.models.settings import NotStored
from recjax.training import Params

FORMAT_VERSION = 1
_PARTS = {
    part.__name__: part
    for part in (
        samplers.Adaptive,
        samplers.Geometric,
        samplers.Popularity,
        samplers.RankMixture,
        samplers.Uniform,
        NotStored,
    )
}


def write(path: files.PathLike, model: dict[str, Any]) -> None:
    """Writes the fields of a `Recommender`."""
    config = model["config"]
    name = next((name for name, kind in MODELS.items() if type(config) is kind), None)
    if name is None:
        raise RecjaxError(
            f"To save a {type(config).__name__}, register it with rj.models.register."
        )
    header = {
        "format": "recjax",
        "version": FORMAT_VERSION,
        "model": name,
        "config": {setting: _encoded(value) for setting, value in vars(config).items()},
        "rule": model["rule"] and dataclasses.asdict(model["rule"]),
        "history": model["history"].to_dict("list"),
    }
    arrays = {
        "header": _json_bytes(header),
        "seen_offsets": model["seen"].indptr,
        "seen_items": model["seen"].indices,
        "trained": model["trained"],
        "popularity": model["popularity"],
        **_flattened(model["params"]._asdict(), "params"),
    }
    if model["timeline"] is not None:
        arrays |= _flattened(vars(model["timeline"]), "timeline")
    if model["likes"] is not None:
        arrays |= _flattened(_csr_arrays(model["likes"]), "likes")
    if model["log"]:
        arrays |= _flattened(_log_arrays(model), "log")
    for role, content in model["content"].items():
        arrays |= _flattened(_content_arrays(content), f"content/{role}")
    for side in ("users", "items"):
        arrays[side] = _id_array(model[side])
    with files.atomic(path) as scratch, scratch.open("wb") as file:
        np.savez(file, **arrays)


def read(path: files.PathLike) -> dict[str, Any]:
    """The fields of a `Recommender`. The archive's checksums reveal a damaged file."""
    try:
        with Path(path).expanduser().open("rb") as file, np.lib.npyio.NpzFile(file) as arrays:
            return _fields(arrays, path)
    except RecjaxError:
        raise
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise RecjaxError(f"Cannot read {path}: {error.strerror}.") from error
    except (OSError, EOFError, ValueError, KeyError, TypeError, zipfile.BadZipFile) as error:
        raise RecjaxError(
            f"{path} is not a recjax model file, or is truncated or damaged ({error})."
        ) from error


def _fields(arrays: Any, path: files.PathLike) -> dict[str, Any]:
    header = json.loads(arrays["header"].tobytes())
    if header["version"] > FORMAT_VERSION or header["model"] not in MODELS:
        raise RecjaxError(
            f"{path} holds a {header['model']!r} model in format version {header['version']}. This "
            f"recjax reads {', '.join(MODELS)} up to version {FORMAT_VERSION}. Upgrade recjax, "
            "or import the module that registers that model."
        )
    users, items = (_vocabulary(arrays[side]) for side in ("users", "items"))
    seen_items = arrays["seen_items"]
    entries = (np.ones(len(seen_items), bool), seen_items, arrays["seen_offsets"])
    seen = sp.csr_array(entries, shape=(len(users), len(items)))
    seen.check_format()
    params: dict[str, Any] = {"tables": {}, "dense": {}} | _nested(arrays, "params")
    timeline = None
    if "timeline/clock" in arrays:
        columns = {name: arrays[f"timeline/{name}"] for name in COLUMNS}
        timeline = Timeline(**columns, clock=str(arrays["timeline/clock"]))
    settings = {setting: _decoded(value) for setting, value in header["config"].items()}
    return {
        "log": (_log(log, users),) if (log := _nested(arrays, "log")) else (),
        "config": MODELS[header["model"]](**settings),
        "params": Params(**params),
        "users": users,
        "items": items,
        "seen": seen,
        "trained": arrays["trained"],
        "popularity": arrays["popularity"],
        "rule": header["rule"] and LikeRule(**header["rule"]),
        "history": pd.DataFrame(header["history"]),
        "timeline": timeline,
        "likes": _csr(likes, seen.shape) if (likes := _nested(arrays, "likes")) else None,
        "content": {role: _content(tree) for role, tree in _nested(arrays, "content").items()},
    }


def _log_arrays(model: dict[str, Any]) -> dict[str, np.ndarray]:
    """The events, whose users are the model's. They may have items that it lacks."""
    log = joined(model["log"])
    user = model["users"].rows(log.users.ids).astype(np.min_scalar_type(len(model["users"])))
    tree = {
        "user": user[log.user],
        "item": log.item.astype(np.min_scalar_type(log.num_items)),
        "items": _id_array(log.items),
        "numbering": _json_bytes(log.numbering),
        "rule": _json_bytes(log.rule and dataclasses.asdict(log.rule)),
    }
    for name in ("rating", "weight", "time"):
        if (column := getattr(log, name)) is not None:
            small = column.astype(np.float32) if column.dtype.kind == "f" else column
            tree[name] = small if small is column or (small == column).all() else column
    if "context" in model["content"]:
        frame, codes = log.contexts()
        cells = frame.astype(object).where(frame.notna(), None).map(_cell)
        tree |= {"contexts": _json_bytes(cells.to_dict("tight")), "context": codes.astype(np.int32)}
    return tree


def _cell(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    return value if isinstance(value, str | int | float | None) else str(value)


def _log(tree: dict[str, np.ndarray], users: Vocabulary) -> Interactions:
    rule = json.loads(tree["rule"].tobytes())
    columns: dict[str, Any] = {
        name: tree[name].astype(float) for name in ("rating", "weight") if name in tree
    }
    if "context" in tree:
        frame = pd.DataFrame.from_dict(json.loads(tree["contexts"].tobytes()), "tight")
        columns["context"] = frame.iloc[tree["context"]].reset_index(drop=True)
    columns |= {"time": tree.get("time"), "numbering": json.loads(tree["numbering"].tobytes())}
    user, item = (tree[role].astype(np.int32) for role in ("user", "item"))
    return Interactions(
        users, _vocabulary(tree["items"]), user, item, rule=rule and LikeRule(**rule), **columns
    )


def _id_array(vocabulary: Vocabulary) -> np.ndarray:
    ids = vocabulary.ids
    return _json_bytes(ids.tolist()) if vocabulary.is_text else ids.to_numpy()


def _csr_arrays(matrix: sp.csr_array) -> dict[str, Any]:
    return {name: getattr(matrix, name) for name in ("data", "indices", "indptr")}


def _csr(tree: dict[str, Any], shape: tuple[int, int]) -> sp.csr_array:
    matrix = sp.csr_array((tree["data"], tree["indices"], tree["indptr"]), shape=shape)
    matrix.check_format()
    return matrix


def _content_arrays(content: Content) -> dict[str, Any]:
    encoder, tree = content.encoder, _csr_arrays(content.matrix)
    tree["fields"] = _json_bytes([dataclasses.asdict(field) for field in encoder.fields])
    for coder in encoder.coders:
        tree[str(encoder.fields.index(coder.field))] = {
            "tokens": _json_bytes(coder.tokens.tolist()),
            "weights": coder.weights,
            "basis": coder.basis,
        }
    return tree | {"trained": content.trained}


def _content(tree: dict[str, Any]) -> Content:
    listed = json.loads(tree["fields"].tobytes())
    fields = tuple(Field(**field | {"columns": tuple(field["columns"])}) for field in listed)
    coders = []
    for number, field in enumerate(fields):
        if coder := tree.get(str(number)):
            tokens = pd.Index(json.loads(coder["tokens"].tobytes()), dtype=str)
            coders.append(Coder(field, tokens, coder["weights"], coder["basis"]))
    encoder = Encoder(fields, tuple(coders))
    return Content(encoder, _csr(tree, (len(tree["trained"]), encoder.size)), tree["trained"])


def _nested(arrays: Any, root: str) -> dict[str, Any]:
    """The tree that `_flattened` wrote under `root`."""
    tree: dict[str, Any] = {}
    for key in arrays:
        if key.startswith(f"{root}/"):
            _, *branches, leaf = key.split("/")
            node = tree
            for branch in branches:
                node = node.setdefault(branch, {})
            node[leaf] = arrays[key]
    return tree


def _flattened(tree: Any, key: str) -> dict[str, np.ndarray]:
    if not isinstance(tree, dict):
        return {key: np.asarray(tree)}
    return {k: v for name in tree for k, v in _flattened(tree[name], f"{key}/{name}").items()}


def _vocabulary(array: np.ndarray) -> Vocabulary:
    return Vocabulary(json.loads(array.tobytes()) if array.dtype == np.uint8 else array)


def _json_bytes(value: Any) -> np.ndarray:
    return np.frombuffer(json.dumps(value).encode(), np.uint8)


def _encoded(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if type(value) in (tuple, list):
        return [_encoded(element) for element in value]
    if type(value) not in _PARTS.values():
        value = NotStored(getattr(value, "__name__", type(value).__name__))
    return {"part": type(value).__name__, **{k: _encoded(v) for k, v in vars(value).items()}}


def _decoded(value: Any) -> Any:
    if isinstance(value, dict):
        return _PARTS[value.pop("part")](**value)
    return tuple(value) if isinstance(value, list) else value
