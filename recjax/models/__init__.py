"""The models. Registering one here gives it the command line, saving and the contract tests."""

import re
from typing import TypeVar

from recjax.errors import RecjaxError, unknown_name
from recjax.models.accm import ACCM
from recjax.models.bpr import BPR
from recjax.models.bpr_knn import BPRkNN
from recjax.models.cdn import CDN
from recjax.models.ease import EASE
from recjax.models.fm import FM
from recjax.models.hybrid import Hybrid
from recjax.models.interface import ContentModel, Model, SequenceModel
from recjax.models.item_knn import ItemKNN
from recjax.models.pnfrec import PNFRec
from recjax.models.popular import Popular
from recjax.models.rules import BuyAgain, RecentlyPopular
from recjax.models.sasrec import SASRec
from recjax.models.svd import SVD
from recjax.models.timely import Timely
from recjax.models.two_tower import TwoTower
from recjax.models.wrmf import WRMF

__all__ = [
    "ACCM",
    "BPR",
    "CDN",
    "EASE",
    "FM",
    "MODELS",
    "SVD",
    "WRMF",
    "BPRkNN",
    "BuyAgain",
    "ContentModel",
    "Hybrid",
    "ItemKNN",
    "Model",
    "PNFRec",
    "Popular",
    "RecentlyPopular",
    "SASRec",
    "SequenceModel",
    "Timely",
    "TwoTower",
    "named",
    "register",
]

_Kind = TypeVar("_Kind", bound=type[Model])

MODELS: dict[str, type[Model]] = {
    "popular": Popular,
    "recentlypopular": RecentlyPopular,
    "buyagain": BuyAgain,
    "timely": Timely,
    "itemknn": ItemKNN,
    "svd": SVD,
    "wrmf": WRMF,
    "ease": EASE,
    "bpr": BPR,
    "bprknn": BPRkNN,
    "fm": FM,
    "sasrec": SASRec,
    "pnfrec": PNFRec,
    "accm": ACCM,
    "twotower": TwoTower,
    "cdn": CDN,
    "hybrid": Hybrid,
}


def named(name: str) -> type[Model]:
    """The model of a name in any letter case, with or without hyphens."""
    spelled = re.sub("[-_ ]", "", str(name).lower())
    if spelled not in MODELS:
        raise unknown_name("model", name, MODELS)
    return MODELS[spelled]


def register(kind: _Kind) -> _Kind:
    """A decorator for a model of your own, so that it can be saved and loaded, and surveyed."""
    name = kind.__name__.lower()
    if name in MODELS and MODELS[name].__module__.startswith("recjax."):
        raise RecjaxError(f"recjax has a model named {kind.__name__}. Give yours another name.")
    MODELS[name] = kind
    return kind
