"""What the model file holds, and under which names."""

import dataclasses
import zipfile
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from recjax import archive, cores, files
from recjax.archive import Tree, json_entry, json_value, narrowed
from recjax.data.features.content import Content
from recjax.data.features.encoder import Coder, Encoder
from recjax.data.features.fields import Field
from recjax.data.ids import Vocabulary
from recjax.data.interactions import Interactions, LikeRule
from recjax.data.joining import joined
from recjax.data.timeline import Timeline
from recjax.errors import RecjaxError
from recjax.models import MODELS
from recjax.models.settings import SAMPLER_KINDS, NotStored
from recjax.serving.fitted import Fitted
from recjax.training import Params

FORMAT_VERSION = 1
_LOG_TYPES = {"user": np.int32, "item": np.int32, "rating": float, "weight": float}
_PARTS = SAMPLER_KINDS | {"NotStored": NotStored}


def write(path: files.PathLike, model: Fitted) -> None:
    """Writes the fields of a model."""
    config = model.config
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
        "rule": model.rule and dataclasses.asdict(model.rule),
        "history": model.history.to_dict("list"),
    }
    tree = {
        "header": json_entry(header),
        "users": _id_entry(model.users),
        "items": _id_entry(model.items),
        "seen_offsets": model.seen.indptr,
        "seen_items": narrowed(model.seen.indices),
        "trained": model.trained,
        "popularity": model.popularity,
        "params": model.params._asdict(),
        "timeline": {} if model.timeline is None else vars(model.timeline),
        "likes": {} if model.likes is None else _csr_tree(model.likes),
        "log": _log_tree(model) if model.log else {},
        "content": {role: _content_tree(content) for role, content in model.content.items()},
    }
    archive.write(path, tree)


def read(path: files.PathLike) -> dict[str, Any]:
    """The fields of a model."""
    try:
        return _fields(archive.read(path), path)
    except RecjaxError:
        raise
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise RecjaxError(f"Cannot read {path}: {error.strerror}.") from error
    except (OSError, EOFError, ValueError, KeyError, TypeError, zipfile.BadZipFile) as error:
        raise RecjaxError(
            f"{path} is not a recjax model file, or is truncated or damaged ({error})."
        ) from error


def _fields(tree: Tree, path: files.PathLike) -> dict[str, Any]:
    header = json_value(tree["header"])
    if header["version"] > FORMAT_VERSION or header["model"] not in MODELS:
        raise RecjaxError(
            f"{path} holds a {header['model']!r} model in format version {header['version']}. This "
            f"recjax reads {', '.join(MODELS)} up to version {FORMAT_VERSION}. Upgrade recjax, "
            "or import the module that registers that model."
        )
    users, items = (_vocabulary(tree[side]) for side in ("users", "items"))
    shape, listed = (len(users), len(items)), tree["seen_items"]
    seen = {"data": np.ones(len(listed), bool), "indices": listed, "indptr": tree["seen_offsets"]}
    timeline = tree.get("timeline")
    settings = {setting: _decoded(value) for setting, value in header["config"].items()}
    return {
        "config": MODELS[header["model"]](**settings),
        "params": Params(**{"tables": {}, "dense": {}} | tree.get("params", {})),
        "users": users,
        "items": items,
        "seen": _csr(seen, shape, bool),
        "trained": tree["trained"],
        "popularity": tree["popularity"],
        "rule": header["rule"] and LikeRule(**header["rule"]),
        "history": pd.DataFrame(header["history"]),
        "timeline": timeline and Timeline(**timeline | {"clock": str(timeline["clock"])}),
        "likes": _csr(tree["likes"], shape) if "likes" in tree else None,
        "log": (_log(tree["log"], users),) if "log" in tree else (),
        "content": {role: _content(side) for role, side in tree.get("content", {}).items()},
    }


def _log_tree(model: Fitted) -> Tree:
    """The events, whose users are the model's. They may have items that it lacks."""
    log = joined(model.log)
    columns = {name: getattr(log, name) for name in _LOG_TYPES if getattr(log, name) is not None}
    if log.users is not model.users:
        columns["user"] = narrowed(model.users.rows(log.users.ids))[log.user]
    small = cores.each(narrowed, list(columns.values()), size=len(log))
    tree = dict(zip(columns, small, strict=True)) | {
        "items": _id_entry(log.items),
        "numbering": json_entry(log.numbering),
        "rule": json_entry(log.rule and dataclasses.asdict(log.rule)),
    }
    if log.time is not None:
        tree["time"] = log.time
    if "context" in model.content:
        frame, codes = log.contexts()
        cells = frame.astype(object).where(frame.notna(), None).map(_cell)
        tree |= {"contexts": json_entry(cells.to_dict("tight")), "context": narrowed(codes)}
    return tree


def _cell(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    return value if isinstance(value, str | int | float | None) else str(value)


def _log(tree: Tree, users: Vocabulary) -> Interactions:
    rule = json_value(tree["rule"])
    columns = {name: tree[name].astype(kind) for name, kind in _LOG_TYPES.items() if name in tree}
    if "context" in tree:
        frame = pd.DataFrame.from_dict(json_value(tree["contexts"]), "tight")
        columns["context"] = frame.iloc[tree["context"]].reset_index(drop=True)
    columns |= {"time": tree.get("time"), "numbering": json_value(tree["numbering"])}
    return Interactions(
        users, _vocabulary(tree["items"]), rule=rule and LikeRule(**rule), **columns
    )


def _id_entry(vocabulary: Vocabulary) -> np.ndarray:
    ids = vocabulary.ids
    return json_entry(ids.tolist()) if vocabulary.is_text else ids.to_numpy()


def _vocabulary(entry: np.ndarray) -> Vocabulary:
    return Vocabulary(json_value(entry) if entry.dtype == np.uint8 else entry)


def _csr_tree(matrix: sp.csr_array) -> Tree:
    return {name: narrowed(getattr(matrix, name)) for name in ("data", "indices", "indptr")}


def _csr(tree: Tree, shape: tuple[int, int], kind: type = np.float32) -> sp.csr_array:
    rows = (tree[name].astype(np.int32, copy=False) for name in ("indices", "indptr"))
    matrix = sp.csr_array((tree["data"].astype(kind, copy=False), *rows), shape)
    matrix.check_format()
    return matrix


def _content_tree(content: Content) -> Tree:
    encoder, tree = content.encoder, _csr_tree(content.matrix)
    tree["fields"] = json_entry([dataclasses.asdict(field) for field in encoder.fields])
    for coder in encoder.coders:
        tree[str(encoder.fields.index(coder.field))] = {
            "tokens": json_entry(coder.tokens.tolist()),
            "weights": coder.weights,
            "basis": coder.basis,
        }
    return tree | {"trained": content.trained}


def _content(tree: Tree) -> Content:
    listed = json_value(tree["fields"])
    fields = tuple(Field(**field | {"columns": tuple(field["columns"])}) for field in listed)
    coders = []
    for number, field in enumerate(fields):
        if coder := tree.get(str(number)):
            tokens = pd.Index(json_value(coder["tokens"]), dtype=str)
            coders.append(Coder(field, tokens, coder["weights"], coder["basis"]))
    encoder = Encoder(fields, tuple(coders))
    return Content(encoder, _csr(tree, (len(tree["trained"]), encoder.size)), tree["trained"])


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
