"""recjax turns an interaction log into recommendations. Start with `read`, `fit` and `evaluate`."""

import importlib.util
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from recjax.api import *  # noqa: F403


def __getattr__(name: str) -> Any:
    """Loads the library at the first use of a name, so `recjax --help` does not wait for JAX."""
    if importlib.util.find_spec(f"recjax.{name}"):
        return importlib.import_module(f"recjax.{name}")
    api = importlib.import_module("recjax.api")
    if name not in api.__all__ and name != "__all__":
        raise AttributeError(f"module 'recjax' has no attribute {name!r}")
    return globals().setdefault(name, getattr(api, name))


def __dir__() -> list[str]:
    return [*__getattr__("__all__"), *globals()]
